#include "services/naming/takeover.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "lib/rpc/load.h"
#include "services/naming/input.h"
#include "services/naming/ownership.h"

namespace lockstep::naming {
namespace {

// A change that is truly immutable costs up to this many dry runs before that is certain.
constexpr int kMostTrials = 40;

// The part of a field set that `manifest` has. The rest came from the server's defaults.
Json FieldsIn(const Json& manifest, const Json& fields) {
  Json kept = Json::object();
  if (!fields.is_object()) return kept;
  for (const auto& [key, inner] : fields.items()) {
    if (key == ".") {
      kept[key] = Json::object();
    } else if (key.starts_with("f:")) {
      const Json& member = At(manifest, key.substr(2));
      if (!member.is_null()) kept[key] = FieldsIn(member, inner);
    } else if (manifest.is_array()) {
      const auto item =
          std::ranges::find_if(manifest, [&](const Json& each) { return Selects(key, each); });
      if (item != manifest.end()) kept[key] = FieldsIn(*item, inner);
    }
  }
  return kept;
}

// The field set of `manager`'s applies in `entries`, which is added if there is none.
Json& AppliedFields(Json& entries, std::string_view manager, std::string_view api_version) {
  const auto found = std::ranges::find_if(entries, [&](const Json& entry) {
    return StringAt(entry, "manager") == manager && StringAt(entry, "operation") == "Apply" &&
           !entry.contains("subresource");
  });
  if (found != entries.end()) return (*found)["fieldsV1"];
  return entries.emplace_back(Json{{"manager", manager},
                                   {"operation", "Apply"},
                                   {"apiVersion", api_version},
                                   {"fieldsType", "FieldsV1"},
                                   {"fieldsV1", Json::object()}})["fieldsV1"];
}

// Other tools, such as Argo CD, apply as kubectl does. Their fields are taken only by force.
bool IsClientSideApply(const Json& entry, const v1::Policy& policy) {
  const std::string& manager = StringAt(entry, "manager");
  const bool wrote_annotation = At(entry, "fieldsV1", "f:metadata", "f:annotations")
                                    .contains(absl::StrCat("f:", kLastApplied));
  return StringAt(entry, "operation") == "Update" && wrote_annotation &&
         (manager.starts_with("kubectl") || policy.force_conflicts());
}

// Moves to our manager the fields that `take` returns for each entry of managedFields. An entry for
// which it returns null stays, and any other goes. Returns whether any went.
bool Inherit(Json& object, const v1::Policy& policy, absl::FunctionRef<Json(const Json&)> take) {
  Json entries = Json::array();
  Json inherited;
  std::string api_version;
  for (const Json& entry : At(object, "metadata", "managedFields")) {
    const Json fields = entry.contains("subresource") ? Json() : take(entry);
    if (fields.is_null()) {
      entries.push_back(entry);
    } else {
      inherited.merge_patch(fields);
      api_version = StringAt(entry, "apiVersion");
    }
  }
  if (inherited.is_null()) return false;
  AppliedFields(entries, policy.field_manager(), api_version).merge_patch(inherited);
  object["metadata"]["managedFields"] = std::move(entries);
  return true;
}

bool InheritFromNamedManagers(Json& object, const v1::Policy& policy) {
  return Inherit(object, policy, [&](const Json& entry) {
    const std::string& manager = StringAt(entry, "manager");
    const bool named = std::ranges::count(policy.take_over_from(), manager) > 0;
    return named && manager != policy.field_manager() ? At(entry, "fieldsV1") : Json();
  });
}

// Makes `object` as if we had applied the manifest that kubectl last did.
bool InheritFromKubectl(Json& object, const v1::Policy& policy) {
  const auto is_client_side = [&](const Json& entry) { return IsClientSideApply(entry, policy); };
  if (std::ranges::none_of(At(object, "metadata", "managedFields"), is_client_side)) return false;
  Json manifest = ParseJson(Annotation(object, kLastApplied)).value_or(Json());
  if (!manifest.is_object()) return false;
  manifest.merge_patch({{"data", manifest.value("stringData", Json::object())}});
  object["metadata"]["annotations"].erase(kLastApplied);
  return Inherit(object, policy, [&](const Json& entry) {
    // An object may have been created before it was first applied.
    const bool kubectls = is_client_side(entry) || StringAt(entry, "manager") == "kubectl-create";
    return kubectls ? FieldsIn(manifest, At(entry, "fieldsV1")) : Json();
  });
}

// The merge patch that turns the object `from` into the object `to`.
Json MergePatchBetween(const Json& from, const Json& to) {
  Json patch = Json::object();
  for (const auto& member : from.items()) {
    if (!to.contains(member.key())) patch[member.key()] = nullptr;
  }
  for (const auto& [key, value] : to.items()) {
    const Json& old = At(from, key);
    if (old == value) continue;
    patch[key] = old.is_object() && value.is_object() ? MergePatchBetween(old, value) : value;
  }
  return patch;
}

void Erase(Json& root, const Json::json_pointer& pointer) {
  if (!root.contains(pointer)) return;
  Json& parent = root[pointer.parent_pointer()];
  if (parent.is_array()) {
    parent.erase(std::stoul(pointer.back()));
  } else {
    parent.erase(pointer.back());
  }
}

// "spec.ports[0]" for "spec.ports[0].name", and "spec.ports" for that.
std::string_view ParentOf(std::string_view path) {
  const size_t last = path.find_last_of(".[");
  return path.substr(0, last == std::string_view::npos ? 0 : last);
}

}  // namespace

bool BlamesFields(const v1::Trial& trial) {
  return !trial.fields().empty() && std::ranges::none_of(trial.fields(), &std::string::empty);
}

Takeover::Place Takeover::Place::Member(const std::string& key) const {
  return {path.empty() ? key : absl::StrCat(path, ".", key), pointer / key,
          in_field_set / ("f:" + key)};
}

Takeover::Place Takeover::Place::Item(size_t index, std::string selector) const {
  return {absl::StrCat(path, "[", index, "]"), pointer / index, in_field_set / std::move(selector)};
}

// Does what a server-side apply would. It has no schema, so it learns from managedFields which
// lists and maps the server merges.
class Takeover::Merger {
 public:
  explicit Merger(Takeover& takeover) : takeover_(takeover) {}

  Json Merge(const Json& wanted, const Json& live, const Owners& owners, const Place& place) {
    // Paths repeat their keys, so they can outgrow both objects. A refusal fails the call.
    if (!rpc::Hold(3 * place.path.size()).ok()) return wanted;
    if (wanted.is_object() && live.is_object()) return MergeMembers(wanted, live, owners, place);
    if (wanted.is_array() && live.is_array() && owners.HasParts()) {
      return MergeItems(wanted, live, owners, place);
    }
    return wanted;
  }

 private:
  Json MergeMembers(const Json& wanted, const Json& live, const Owners& owners,
                    const Place& place) {
    const bool as_a_whole = !wanted.empty() && !owners.HasParts() && !place.path.empty() &&
                            owners.Writer(takeover_.manager_) != nullptr;
    Json merged = wanted;
    for (const auto& [key, value] : live.items()) {
      if (const Json& ours = At(wanted, key); !ours.is_null()) {
        merged[key] = Merge(ours, value, owners.Member(key), place.Member(key));
      } else if (as_a_whole) {
        takeover_.overwritten_.push_back(place.Member(key));
      } else if (Json rest = Remainder(value, owners.Member(key), place.Member(key));
                 !rest.is_null()) {
        merged[key] = std::move(rest);
      }
    }
    return merged;
  }

  // The wanted items come first, in their order.
  Json MergeItems(const Json& wanted, const Json& live, const Owners& owners, const Place& place) {
    Json merged = wanted;
    std::vector<bool> matched(wanted.size());
    for (const Json& item : live) {
      const std::string selector = owners.SelectorOf(item);
      size_t i = 0;
      while (i < wanted.size() && (matched[i] || !Selects(selector, wanted[i]))) ++i;
      if (i < wanted.size()) {
        matched[i] = true;
        merged[i] = Merge(wanted[i], item, owners.Item(item), place.Item(i, selector));
      } else if (IsOursAlone(owners.Item(item))) {
        takeover_.removes_fields_ = true;
      } else {
        takeover_.extras_.push_back(place.Item(merged.size(), selector));
        merged.push_back(item);
      }
    }
    return merged;
  }

  // What stays of a field that the manifest lacks. Null if nothing does.
  Json Remainder(const Json& live, const Owners& owners, const Place& place) {
    if (IsOursAlone(owners)) {
      takeover_.removes_fields_ = true;
      return {};
    }
    takeover_.extras_.push_back(place);
    const bool shared = owners.Includes(takeover_.manager_) && live.is_structured();
    return shared && owners.HasParts() ? Merge(Json(live.type()), live, owners, place) : live;
  }

  // To the server, our other writes are those of another manager.
  bool IsOursAlone(const Owners& owners) const {
    const std::string& ours = takeover_.manager_;
    return owners.Includes(ours) && !owners.IncludesOther(ours) && !owners.IncludesUpdateBy(ours);
  }

  Takeover& takeover_;
};

Takeover::Takeover(const Json& wanted, const Json& live, const v1::Policy& policy)
    : live_(live),
      manager_(policy.field_manager()),
      api_version_(StringAt(wanted, "apiVersion")),
      inherited_(live),
      asked_for_(InheritFromNamedManagers(inherited_, policy)),
      from_kubectl_(InheritFromKubectl(inherited_, policy)) {
  merged_ = Merger(*this).Merge(wanted, inherited_, Owners(inherited_), Place());
}

std::vector<size_t> Takeover::SuspectsFor(std::string_view blamed) const {
  std::vector<size_t> suspects;
  for (size_t i = 0; i < extras_.size(); ++i) {
    const std::string& path = extras_[i].path;
    const std::string_view parent = ParentOf(path);
    if (parent.empty() || path.starts_with("metadata")) continue;
    const bool is_near = parent == blamed || parent == ParentOf(blamed);
    // A left-over item can clash with a wanted one, as two ports of one name do.
    const bool in_same_list = path.ends_with(']') && blamed.starts_with(absl::StrCat(parent, "["));
    if (path == blamed) {
      suspects.insert(suspects.begin(), i);
    } else if (is_near || in_same_list) {
      suspects.push_back(i);
    }
  }
  return suspects;
}

Takeover::Finding Takeover::Search(
    const google::protobuf::RepeatedPtrField<v1::Trial>& trials) const {
  // Each call goes through the answers so far again, since the service keeps no state.
  std::vector<size_t> dropped;
  std::vector<size_t> suspects;
  const v1::Trial* best = nullptr;
  for (const v1::Trial& trial : trials) {
    if (!trial.has_error()) {
      std::vector<Place> places = overwritten_;
      for (const size_t i : dropped) places.push_back(extras_[i]);
      return {.answer = &trial, .handover = Handover(places)};
    }
    if (!BlamesFields(trial)) return {.answer = &trial};
    if (best == nullptr || trial.fields_size() < best->fields_size()) {
      best = &trial;
      suspects = SuspectsFor(trial.fields(0));
      std::erase_if(suspects, [&](size_t i) { return std::ranges::count(dropped, i) > 0; });
    } else {
      dropped.pop_back();
    }
    if (suspects.empty()) return {.answer = best};
    dropped.push_back(suspects.front());
    suspects.erase(suspects.begin());
  }
  if (trials.size() >= kMostTrials) return {.answer = best};
  return {.next_patch = PatchWithout(dropped)};
}

Json Takeover::PatchWithout(const std::vector<size_t>& dropped) const {
  Json object = merged_;
  // From the end, so that no list item moves before its turn.
  for (size_t i = extras_.size(); i-- > 0;) {
    if (std::ranges::count(dropped, i) > 0) Erase(object, extras_[i].pointer);
  }
  Json patch = MergePatchBetween(live_, object);
  patch.merge_patch({{"metadata",
                      {{"managedFields", nullptr},
                       {"resourceVersion", At(live_, "metadata", "resourceVersion")}}}});
  return patch;
}

Json Takeover::Handover(const std::vector<Place>& dropped) const {
  Json entries = At(inherited_, "metadata", "managedFields");
  if (!entries.is_array()) entries = Json::array();
  for (const Place& place : dropped) {
    for (Json& entry : entries) {
      if (entry.contains("fieldsV1")) Erase(entry["fieldsV1"], place.in_field_set);
    }
    Json claim = Json::object();
    for (Json::json_pointer way = place.in_field_set; !way.empty(); way.pop_back()) {
      claim = {{way.back(), std::move(claim)}};
    }
    AppliedFields(entries, manager_, api_version_).merge_patch(claim);
  }
  if (entries == At(live_, "metadata", "managedFields")) return {};
  // Without its hash the object cannot pass for up to date, should the apply never follow.
  Json annotations = {{kApplied, nullptr}};
  if (from_kubectl_) annotations[kLastApplied] = nullptr;
  return {{"metadata",
           {{"resourceVersion", At(live_, "metadata", "resourceVersion")},
            {"annotations", std::move(annotations)},
            {"managedFields", std::move(entries)}}}};
}

}  // namespace lockstep::naming
