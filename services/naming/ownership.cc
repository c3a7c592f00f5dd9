#include "services/naming/ownership.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"

namespace lockstep::naming {
namespace {

bool IsLeaf(const Json& fields) { return fields.size() == fields.count("."); }

const Json& MemberFields(const Json& fields, std::string_view key) {
  return At(fields, absl::StrCat("f:", key));
}

// Most lists are keyed by name.
std::string SelectorByName(const Json& item) {
  return "k:" + DumpJson({{"name", At(item, "name")}});
}

// Empty if `fields` does not have the item.
std::string FindSelector(const Json& fields, const Json& item) {
  if (!fields.is_object()) return "";
  if (std::string named = SelectorByName(item); fields.contains(named)) return named;
  for (const auto& [selector, inner] : fields.get_ref<const Json::object_t&>()) {
    if (Selects(selector, item)) return selector;
  }
  return "";
}

const Json& ItemFields(const Json& fields, const Json& item) {
  return At(fields, FindSelector(fields, item));
}

bool IsSubset(const Json& part, const Json& whole) {
  if (!part.is_object()) return part.is_null() || part == whole;
  return std::ranges::all_of(part.items(), [&](const auto& member) {
    return IsSubset(member.value(), At(whole, member.key()));
  });
}

bool Covers(const Json& fields, const Json& wanted, const Json& live) {
  if (wanted.is_null()) return true;
  if (fields.is_null()) return false;
  if (IsLeaf(fields)) {
    // A map that is owned as a whole looks like one whose members were all taken.
    return wanted.is_object() ? IsSubset(wanted, live)
                              : !wanted.is_array() || live.size() >= wanted.size();
  }
  if (wanted.is_object()) {
    return std::ranges::all_of(wanted.items(), [&](const auto& member) {
      return Covers(MemberFields(fields, member.key()), member.value(), At(live, member.key()));
    });
  }
  // Two items that find the same fields would hide the loss of one.
  if (!wanted.is_array() || fields.size() - fields.count(".") < wanted.size()) return false;
  return std::ranges::all_of(wanted, [&](const Json& item) {
    const Json& inner = ItemFields(fields, item);
    return std::ranges::any_of(live, [&](const Json& live_item) {
      return At(live_item, "name") == At(item, "name") &&
             &ItemFields(fields, live_item) == &inner && Covers(inner, item, live_item);
    });
  });
}

}  // namespace

bool Selects(std::string_view selector, const Json& item) {
  if (!selector.starts_with("k:") && !selector.starts_with("v:")) return false;
  const Json value = ParseJson(selector.substr(2)).value_or(Json());
  if (selector[0] == 'v') return value == item;
  return value.is_object() && std::ranges::all_of(value.items(), [&](const auto& key) {
           return !item.contains(key.key()) || At(item, key.key()) == key.value();
         });
}

Owners::Owners(const Json& live) {
  for (const Json& entry : At(live, "metadata", "managedFields")) {
    if (StringAt(entry, "subresource") != "status") {
      claims_.push_back({&entry, &At(entry, "fieldsV1")});
    }
  }
}

template <typename Find>
Owners Owners::Descend(const Find& find) const {
  const bool atomic = !HasParts();
  Owners inner;
  for (const Claim& claim : claims_) {
    if (atomic) {
      inner.claims_.push_back({claim.entry, claim.fields, /*inherited=*/true});
    } else if (const Json& fields = find(*claim.fields); !fields.is_null()) {
      inner.claims_.push_back({claim.entry, &fields});
    }
  }
  return inner;
}

Owners Owners::Member(std::string_view key) const {
  return Descend([&](const Json& fields) -> const Json& { return MemberFields(fields, key); });
}

Owners Owners::Item(const Json& live_item) const {
  return Descend([&](const Json& fields) -> const Json& { return ItemFields(fields, live_item); });
}

const Owners::Claim* Owners::Writer(std::string_view ours) const {
  const auto last = std::ranges::max_element(claims_, {}, [&](const Claim& claim) {
    return std::tuple(claim.manager() != ours, std::string_view(claim.time()));
  });
  return last == claims_.end() ? nullptr : &*last;
}

bool Owners::Includes(std::string_view manager) const {
  return std::ranges::any_of(
      claims_, [&](const Claim& claim) { return !claim.inherited && claim.manager() == manager; });
}

bool Owners::IncludesOther(std::string_view ours) const {
  return std::ranges::any_of(
      claims_, [&](const Claim& claim) { return !claim.inherited && claim.manager() != ours; });
}

bool Owners::IncludesUpdateBy(std::string_view manager) const {
  return std::ranges::any_of(claims_, [&](const Claim& claim) {
    return !claim.inherited && claim.manager() == manager &&
           StringAt(*claim.entry, "operation") != "Apply";
  });
}

bool Owners::HasParts() const {
  return std::ranges::any_of(claims_, [](const Claim& claim) { return !IsLeaf(*claim.fields); });
}

std::string Owners::SelectorOf(const Json& live_item) const {
  for (const Claim& claim : claims_) {
    if (std::string found = FindSelector(*claim.fields, live_item); !found.empty()) return found;
  }
  return live_item.is_object() ? SelectorByName(live_item) : "v:" + DumpJson(live_item);
}

bool StillOwns(std::string_view manager, const Json& wanted, const Json& live) {
  // An object's identity has no manager.
  Json owned = wanted;
  owned.merge_patch({{"apiVersion", nullptr},
                     {"kind", nullptr},
                     {"metadata", {{"name", nullptr}, {"namespace", nullptr}}}});
  return std::ranges::any_of(At(live, "metadata", "managedFields"), [&](const Json& entry) {
    return StringAt(entry, "manager") == manager && StringAt(entry, "operation") == "Apply" &&
           Covers(At(entry, "fieldsV1"), owned, live);
  });
}

}  // namespace lockstep::naming
