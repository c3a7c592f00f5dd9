#include "services/naming/stamp.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "services/naming/input.h"
#include "services/naming/kinds.h"
#include "services/naming/ownership.h"

namespace lockstep::naming {
namespace {

// The same place in a manifest and in the live object. Either may be null.
struct Spot {
  Json* wanted;
  const Json* live;
};

// Other writers may have added items to a list, so named items are matched by name.
Spot Locate(const Json::json_pointer& pointer, Json& wanted, const Json& live) {
  static const Json none;
  if (pointer.empty()) return {&wanted, &live};
  const Spot parent = Locate(pointer.parent_pointer(), wanted, live);
  if (parent.wanted == nullptr) return {nullptr, &none};
  if (parent.wanted->is_object()) {
    const auto member = parent.wanted->find(pointer.back());
    return {member == parent.wanted->end() ? nullptr : &*member, &At(*parent.live, pointer.back())};
  }
  size_t index = 0;
  if (!parent.wanted->is_array() || !absl::SimpleAtoi(pointer.back(), &index) ||
      index >= parent.wanted->size()) {
    return {nullptr, &none};
  }
  Json& item = (*parent.wanted)[index];
  if (!parent.live->is_array()) return {&item, &none};
  if (!item.contains("name")) {
    return {&item, index < parent.live->size() ? &(*parent.live)[index] : &none};
  }
  const auto named = std::ranges::find_if(
      *parent.live, [&](const Json& other) { return At(other, "name") == item["name"]; });
  return {&item, named == parent.live->end() ? &none : &*named};
}

// Leaving the field out would not do: the server removes a field that its last manager drops.
void KeepLiveValue(const Json::json_pointer& pointer, Json& wanted, const Json& live) {
  const Spot parent = Locate(pointer.parent_pointer(), wanted, live);
  // A list item that the live object lacks is new, and needs all its fields.
  if (parent.wanted == nullptr || (parent.live->is_null() && parent.wanted->contains("name"))) {
    return;
  }
  const Spot spot = Locate(pointer, wanted, live);
  if (parent.wanted->is_object() && !spot.live->is_null()) {
    (*parent.wanted)[pointer.back()] = *spot.live;
  } else if (parent.wanted->is_object()) {
    parent.wanted->erase(pointer.back());
  } else if (spot.wanted != nullptr) {
    *spot.wanted = *spot.live;
  }
}

// Removes the items that KeepLiveValue() found gone, once no pointer depends on their places.
void CloseGaps(const Json::json_pointer& pointer, Json& wanted, const Json& live) {
  Json* list = Locate(pointer.parent_pointer(), wanted, live).wanted;
  if (list != nullptr && list->is_array()) std::erase(list->get_ref<Json::array_t&>(), Json());
}

void AddMarks(Json& wanted, const v1::Policy& policy) {
  Json& metadata = wanted["metadata"];
  Json& annotations = metadata["annotations"];
  if (annotations.is_null()) annotations = Json::object();
  // An object that already had this content under its plain name is left as it is.
  if (At(annotations, marks::kVersionOf) == At(metadata, "name")) {
    annotations.erase(marks::kVersionOf);
  }
  if (annotations.contains(marks::kVersionOf)) metadata["labels"][marks::kVersioned] = "true";
  if (!policy.owner().empty()) annotations[marks::kOwner] = policy.owner();
  const Json reference = ParseJson(policy.owner_reference()).value_or(Json());
  if (reference.is_object() && !IsNeverPruned(wanted)) {
    Json& references = metadata["ownerReferences"];
    if (references.is_null() || references.is_array()) references.push_back(reference);
  }
}

bool NamesOwner(const Json& reference, const v1::Policy& policy) {
  return absl::StrCat(StringAt(reference, "kind"), "/", StringAt(reference, "name")) ==
         policy.owner();
}

}  // namespace

Stamped Stamp(Json wanted, const Json& live, const v1::Policy& policy,
              std::vector<Json::json_pointer> left, bool same_content) {
  AddMarks(wanted, policy);
  Json ours = wanted;
  for (const Json::json_pointer& pointer : left) {
    if (Json* value = Locate(pointer, ours, live).wanted) *value = nullptr;
  }
  // A hash of a Secret's values would let a reader of its annotations test guesses.
  bool values_match = true;
  if (GroupKind(ours) == "Secret") {
    for (const auto& [key, value] : AsStringMap(At(ours, "data"))) {
      values_match = values_match && At(live, "data", key) == value;
      ours["data"][key] = "";
    }
  }
  const std::string hash = ShortHash(DumpJson(ours), 16);
  ours["metadata"]["annotations"][kApplied] = wanted["metadata"]["annotations"][kApplied] = hash;

  // Applying an object on its own does not take it out of its set.
  if (Annotation(wanted, marks::kOwner).empty()) {
    left.push_back(Json::json_pointer("/metadata/annotations") / std::string(marks::kOwner));
  }
  // Sending the values again would ask to undo admission's edits, which is refused.
  if (same_content && IsImmutable(live)) {
    for (const char* section : {"data", "binaryData"}) {
      for (const auto& member : At(wanted, section).items()) {
        left.push_back(Json::json_pointer() / std::string(section) / member.key());
      }
    }
  }
  if (!live.is_null()) {
    for (const Json::json_pointer& pointer : left) KeepLiveValue(pointer, wanted, live);
    for (const Json::json_pointer& pointer : left) CloseGaps(pointer, wanted, live);
  }
  return {.manifest = std::move(wanted),
          .settled = (values_match || same_content) && Annotation(live, kApplied) == hash &&
                     StillOwns(policy.field_manager(), ours, live)};
}

bool IsMet(const Json::json_pointer& pointer, Json wanted, const Json& live) {
  const Spot spot = Locate(pointer, wanted, live);
  return spot.wanted == nullptr ? spot.live->is_null() : *spot.wanted == *spot.live;
}

bool RefersToOwner(const Json& live, const v1::Policy& policy) {
  return std::ranges::any_of(At(live, "metadata", "ownerReferences"),
                             [&](const Json& reference) { return NamesOwner(reference, policy); });
}

Json ReleasePatch(const Json& live, const v1::Policy& policy) {
  Json others = Json::array();
  for (const Json& reference : At(live, "metadata", "ownerReferences")) {
    if (!NamesOwner(reference, policy)) others.push_back(reference);
  }
  return {{"metadata",
           {{"resourceVersion", At(live, "metadata", "resourceVersion")},
            {"annotations", {{marks::kOwner, nullptr}}},
            {"ownerReferences", others.empty() ? Json() : others}}}};
}

bool IsNeverPruned(const Json& object) {
  const std::string& prune = Annotation(object, kPrune);
  return prune.empty() ? IsPrecious(object) : prune == "never";
}

}  // namespace lockstep::naming
