#include "services/naming/difference.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/manifest/quantity.h"
#include "lib/rpc/load.h"
#include "services/naming/input.h"
#include "services/naming/ownership.h"

namespace lockstep::naming {
namespace {

constexpr const char* kHidden = "(hidden)";

enum class Mode { kOutcome, kManifest, kAdditions };

// Where the walk is.
struct Place {
  std::string path;
  Json::json_pointer pointer;
  Owners owners;
  // Within a Secret's values.
  bool secret = false;
};

bool HoldsSecrets(const Json& object, std::string_view key) {
  return key == kLastApplied ||
         (StringAt(object, "kind") == "Secret" && (key == "data" || key == "stringData"));
}

Json Masked(Json value, bool secret) {
  if (!value.is_structured()) return secret ? Json(kHidden) : value;
  for (const auto& [key, member] : value.items()) {
    const bool inner = secret || HoldsSecrets(value, key);
    member = Masked(std::move(member), inner);
  }
  return value;
}

// What changes by itself, or only because something else did.
bool IsBookkeeping(const Place& parent, std::string_view key) {
  if (parent.path.empty()) return key == "status" || key == "apiVersion";
  if (parent.path == "metadata") {
    return key == "managedFields" || key == "resourceVersion" || key == "generation" ||
           key == "name";
  }
  return parent.path == "metadata.annotations" &&
         (key == kApplied || key == kLastApplied ||
          key == "deprecated.daemonset.template.generation");
}

// Maps that a manifest gives in full, so that a key which it lacks has been removed.
bool IsContent(const Place& place) {
  return place.path == "data" || place.path == "binaryData" || place.path == "parameters" ||
         place.path == "spec.selector.matchLabels";
}

// The items' names in order, or nothing unless each has a name of its own.
std::optional<std::vector<std::string>> Names(const Json& list) {
  std::vector<std::string> names;
  for (const Json& item : list) names.push_back(StringAt(item, "name"));
  const std::set<std::string> distinct(names.begin(), names.end());
  if (distinct.size() != names.size() || distinct.contains("")) return std::nullopt;
  return names;
}

class Walker {
 public:
  Walker(Mode mode, std::string_view manager) : mode_(mode), manager_(manager) {}

  Differences Run(const Json& wanted, const Json& live) && {
    Walk(wanted, live, {"", Json::json_pointer(), Owners(live)});
    return std::move(found_);
  }

 private:
  // Null stands for absent.
  void Walk(const Json& wanted, const Json& live, const Place& place) {
    // Paths repeat their keys, so they can outgrow both objects. A refusal fails the call.
    if (wanted == live || !rpc::Hold(2 * place.path.size()).ok()) return;
    const auto either = [&](Json::value_t type) {
      return (wanted.type() == type || wanted.is_null()) && (live.type() == type || live.is_null());
    };
    // An empty map can have a meaning, as `emptyDir: {}` has.
    if (either(Json::value_t::object) && !(wanted.empty() && live.empty())) {
      return WalkMembers(wanted, live, place);
    }
    if (either(Json::value_t::array)) return WalkItems(wanted, live, place);
    Note(wanted, live, place);
  }

  void WalkMembers(const Json& wanted, const Json& live, const Place& place) {
    std::set<std::string> keys;
    for (const Json* side : {&wanted, &live}) {
      for (const auto& member : side->items()) keys.insert(member.key());
    }
    for (const std::string& key : keys) {
      if (IsBookkeeping(place, key)) continue;
      if (mode_ == Mode::kAdditions && place.path.empty() && key == "metadata") continue;
      const Place inner{place.path.empty() ? key : absl::StrCat(place.path, ".", key),
                        place.pointer / key, place.owners.Member(key),
                        place.secret || HoldsSecrets(wanted, key) || HoldsSecrets(live, key)};
      if (mode_ == Mode::kManifest && IsContent(place) && !wanted.contains(key)) {
        Add(Json(), At(live, key), inner);
      } else {
        Walk(At(wanted, key), At(live, key), inner);
      }
    }
  }

  void WalkItems(const Json& wanted, const Json& live, const Place& place) {
    const auto item = [&](std::string_view label, size_t index, const Json& live_item) {
      return Place{absl::StrCat(place.path, "[", label, "]"), place.pointer / index,
                   place.owners.Item(live_item), place.secret};
    };
    auto wanted_names = Names(wanted);
    auto live_names = Names(live);
    if (!wanted_names || !live_names) {
      if (wanted.size() != live.size()) return Note(wanted, live, place);
      for (size_t i = 0; i < wanted.size(); ++i) {
        Walk(wanted[i], live[i], item(absl::StrCat(i), i, live[i]));
      }
      return;
    }
    std::map<std::string, size_t> unmatched;
    for (size_t i = 0; i < live.size(); ++i) unmatched[(*live_names)[i]] = i;
    std::vector<size_t> order;
    for (size_t i = 0; i < wanted.size(); ++i) {
      const std::string label = "name=" + (*wanted_names)[i];
      if (const auto match = unmatched.extract((*wanted_names)[i])) {
        order.push_back(match.mapped());
        Walk(wanted[i], live[order.back()], item(label, i, live[order.back()]));
      } else {
        Note(wanted[i], Json(), item(label, i, wanted[i]));
      }
    }
    for (const auto& [name, i] : unmatched) {
      Place extra = item("name=" + name, i, live[i]);
      // The manifest has no such item to point at.
      extra.pointer = place.pointer;
      Note(Json(), live[i], extra);
    }
    if (!std::ranges::is_sorted(order)) Note(*wanted_names, *live_names, place);
  }

  void Note(const Json& wanted, const Json& live, const Place& place) {
    if (Matters(wanted, live, place)) Add(wanted, live, place);
  }

  bool Matters(const Json& wanted, const Json& live, const Place& place) const {
    if (mode_ == Mode::kOutcome) return true;
    if (mode_ == Mode::kAdditions) {
      const Owners::Claim* writer = place.owners.Writer(manager_);
      return wanted.is_null() && !live.empty() && writer != nullptr && !writer->inherited &&
             writer->manager() != manager_;
    }
    if (wanted.is_null()) return !live.empty() && place.owners.Includes(manager_);
    // The server drops what is empty.
    if (live.is_null()) return !IsBlank(wanted) && wanted != false;
    const std::optional<double> amount = manifest::ParseQuantity(wanted);
    return !absl::StrContains(place.path, ".resources.") || !amount ||
           amount != manifest::ParseQuantity(live);
  }

  void Add(const Json& wanted, const Json& live, const Place& place) {
    v1::Difference& difference = found_.emplace_back();
    difference.set_path(place.path);
    difference.set_pointer(place.pointer.to_string());
    if (!wanted.is_null()) difference.set_wanted(DumpJson(Masked(wanted, place.secret)));
    if (!live.is_null()) difference.set_live(DumpJson(Masked(live, place.secret)));
    if (const Owners::Claim* writer = place.owners.Writer(manager_)) {
      difference.set_writer(writer->manager());
      difference.set_write_time(writer->time());
    }
  }

  const Mode mode_;
  const std::string_view manager_;
  Differences found_;
};

}  // namespace

Differences CompareOutcome(const Json& outcome, const Json& live, std::string_view manager) {
  return Walker(Mode::kOutcome, manager).Run(outcome, live);
}

Differences CompareManifest(const Json& wanted, const Json& live, std::string_view manager) {
  return Walker(Mode::kManifest, manager).Run(wanted, live);
}

Differences Additions(const Json& wanted, const Json& live, std::string_view manager) {
  return Walker(Mode::kAdditions, manager).Run(wanted, live);
}

}  // namespace lockstep::naming
