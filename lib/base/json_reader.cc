#include "lib/base/json_reader.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace lockstep {
namespace {

// The margin is for the levels around a value: a list, its item, and a spec that embeds manifests.
constexpr int kCutDepth = kMaxJsonDepth + 16;

// Builds a Json from a parser's events. The lower-case names are the interface that nlohmann asks.
class Builder {
 public:
  explicit Builder(const JsonFilter& filter) : filter_(filter) { open_.reserve(16); }

  bool null() { return Add(nullptr); }
  bool boolean(bool value) { return Add(value); }
  bool number_integer(Json::number_integer_t value) { return Add(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return Add(value); }
  bool number_float(Json::number_float_t value, const std::string& /*text*/) { return Add(value); }
  bool string(const std::string& value) { return Add(value); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return Open(Json::value_t::object); }
  bool start_array(size_t /*size*/) { return Open(Json::value_t::array); }
  bool end_object() { return Close(); }
  bool end_array() { return Close(); }

  bool key(std::string_view name) {
    if (skipped_depth_ > 0) return true;
    open_.back().key = name;
    skipping_ = IsDropped();
    return true;
  }

  bool parse_error(size_t byte, const std::string& /*token*/, const Json::exception& /*error*/) {
    status_ = absl::InvalidArgumentError(absl::StrCat("invalid JSON at byte ", byte));
    return false;
  }

  absl::StatusOr<Json> Result() && {
    if (!status_.ok()) return status_;
    return std::move(root_);
  }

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
    if (filter_.cuts_deep_values) {
      skipping_ = skipping_ || std::ssize(open_) >= kCutDepth;
    } else if (std::ssize(open_) + skipped_depth_ >= kMaxJsonDepth) {
      status_ = absl::InvalidArgumentError(
          absl::StrCat("JSON nests deeper than ", kMaxJsonDepth, " levels"));
      return false;
    }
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
  // The value that is being read is dropped, and this many of its containers are open.
  bool skipping_ = false;
  int skipped_depth_ = 0;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text, const JsonFilter& filter) {
  Builder builder(filter);
  Json::sax_parse(text, &builder);
  return std::move(builder).Result();
}

absl::StatusOr<Json> ParseJson(std::string_view text) { return ParseJson(text, {}); }

}  // namespace lockstep
