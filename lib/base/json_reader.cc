#include "lib/base/json_reader.h"

#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/src.hpp>
#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace lockstep {
namespace {

using Error = boost::system::error_code;

// The margin is for the levels around a value: a list, its item, and a spec that embeds manifests.
constexpr int kDepthMargin = 16;
constexpr int kCutDepth = kMaxJsonDepth + kDepthMargin;
// The API server itself reads no deeper than 10,000 levels.
constexpr int kDeepestAnswer = 10'000 + kDepthMargin;

// Builds a Json from a parser's events. The lower-case names are the interface that Boost.JSON
// asks. Its parser reads ten times as fast as the one that comes with Json.
class Builder {
 public:
  static constexpr size_t max_object_size = std::numeric_limits<size_t>::max();
  static constexpr size_t max_array_size = max_object_size;
  static constexpr size_t max_key_size = max_object_size;
  static constexpr size_t max_string_size = max_object_size;

  explicit Builder(const JsonFilter& filter) : filter_(filter) { open_.reserve(16); }

  bool on_object_begin(Error&) { return Open(Json::value_t::object); }
  bool on_array_begin(Error&) { return Open(Json::value_t::array); }
  bool on_object_end(size_t, Error&) { return Close(); }
  bool on_array_end(size_t, Error&) { return Close(); }
  bool on_null(Error&) { return Add(nullptr); }
  bool on_bool(bool value, Error&) { return Add(value); }
  bool on_uint64(uint64_t value, std::string_view, Error&) { return Add(value); }
  bool on_int64(int64_t value, std::string_view, Error&) {
    return value < 0 ? Add(value) : Add(static_cast<uint64_t>(value));
  }
  bool on_double(double value, std::string_view, Error& error) {
    if (std::isinf(value)) error = boost::json::error::exponent_overflow;
    return !error && Add(value);
  }

  // A string or a key that has escapes comes in parts.
  bool on_string_part(std::string_view part, size_t, Error&) { return Append(part); }
  bool on_key_part(std::string_view part, size_t, Error&) { return Append(part); }
  bool on_string(std::string_view last_part, size_t, Error&) {
    return Append(last_part) && Add(std::exchange(text_, {}));
  }
  bool on_key(std::string_view last_part, size_t, Error&) {
    if (skipping_) return true;
    Append(last_part);
    open_.back().key = std::exchange(text_, {});
    skipping_ = IsDropped();
    return true;
  }

  static bool on_document_begin(Error&) { return true; }
  static bool on_document_end(Error&) { return true; }
  static bool on_number_part(std::string_view, Error&) { return true; }
  static bool on_comment_part(std::string_view, Error&) { return true; }
  static bool on_comment(std::string_view, Error&) { return true; }

  Json TakeRoot() { return std::move(root_); }

 private:
  struct Container {
    Json value;
    // Of the member that is being read.
    std::string key;
  };

  bool InSubject() const { return filter_.subject.empty() || open_[0].key == filter_.subject; }

  bool IsDropped() const {
    if (filter_.dropped.empty() || open_.size() < 2 || !InSubject()) return false;
    size_t subject = filter_.subject.empty() ? 0 : 1;
    if (open_[subject].value.is_array()) ++subject;
    return open_.size() == subject + 2 &&
           std::ranges::any_of(filter_.dropped, [&](std::string_view path) {
             return absl::ConsumePrefix(&path, open_[subject].key) &&
                    absl::ConsumePrefix(&path, ".") && path == open_.back().key;
           });
  }

  bool Append(std::string_view part) {
    if (!skipping_) text_ += part;
    return true;
  }

  template <typename Value>
  bool Add(Value&& value) {
    if (skipping_) {
      skipping_ = skipped_depth_ > 0;
    } else if (open_.empty()) {
      root_ = std::forward<Value>(value);
    } else if (Container& parent = open_.back(); parent.value.is_object()) {
      parent.value.get_ref<Json::object_t&>().insert_or_assign(std::move(parent.key),
                                                               Json(std::forward<Value>(value)));
    } else if (filter_.visit && open_.size() == 2 && InSubject()) {
      filter_.visit(Json(std::forward<Value>(value)));
    } else {
      parent.value.push_back(Json(std::forward<Value>(value)));
    }
    return true;
  }

  bool Open(Json::value_t type) {
    skipping_ = skipping_ || std::ssize(open_) >= kCutDepth;
    if (skipping_) {
      ++skipped_depth_;
    } else {
      open_.emplace_back().value = Json(type);
    }
    return true;
  }

  bool Close() {
    if (skipping_) {
      skipping_ = --skipped_depth_ > 0;
      return true;
    }
    Json complete = std::move(open_.back().value);
    open_.pop_back();
    return Add(std::move(complete));
  }

  const JsonFilter& filter_;
  std::vector<Container> open_;
  Json root_;
  // The parts of the string or key that is being read.
  std::string text_;
  // The value that is being read is dropped, and this many of its containers are open.
  bool skipping_ = false;
  int skipped_depth_ = 0;
};

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text, const JsonFilter& filter) {
  absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
  const size_t max_depth = filter.cuts_deep_values ? kDeepestAnswer : kMaxJsonDepth;
  // Hashes in names depend on every digit of a number.
  const boost::json::parse_options options{.max_depth = max_depth,
                                           .numbers = boost::json::number_precision::precise};
  boost::json::basic_parser<Builder> parser(options, filter);
  Error error;
  const size_t read = parser.write_some(/*more=*/false, text.data(), text.size(), error);
  if (error == boost::json::error::too_deep) {
    return absl::InvalidArgumentError(
        absl::StrCat("JSON nests deeper than ", max_depth, " levels"));
  }
  if (error || read < text.size()) {
    return absl::InvalidArgumentError(absl::StrCat("invalid JSON at byte ", read + 1));
  }
  return parser.handler().TakeRoot();
}

absl::StatusOr<Json> ParseJson(std::string_view text) { return ParseJson(text, {}); }

}  // namespace lockstep
