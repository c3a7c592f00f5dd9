#include "lib/view/objects.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "lib/base/marks.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/manifest/digest.h"
#include "lib/manifest/state.h"
#include "lib/view/saved_holds.h"

namespace lockstep::view {
namespace {

std::string OwnerTerm(std::string_view ns, std::string_view owner) {
  return absl::StrCat("o ", ns, " ", owner);
}

std::string ReferenceTerm(std::string_view kind, std::string_view ns, std::string_view name) {
  return absl::StrCat("r ", kind, " ", ns, " ", name);
}

std::string ContainerTrouble(const Json& container) {
  const std::string& waiting = StringAt(container, "state", "waiting", "reason");
  if (!waiting.empty() && waiting != "ContainerCreating" && waiting != "PodInitializing") {
    return waiting;
  }
  const bool restarted = IntAt(container, "restartCount").value_or(0) > 0;
  return restarted && BoolAt(container, "ready") != true ? "Restarting" : "";
}

std::string PodTrouble(const Json& status) {
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& container : At(status, list)) {
      if (std::string trouble = ContainerTrouble(container); !trouble.empty()) return trouble;
    }
  }
  return "";
}

std::string PendingReason(const Json& status) {
  constexpr size_t kLongest = 300;
  const auto words_of = [](const Json& state) {
    return Abbreviate(absl::StrCat(StringAt(state, "reason"), ": ", StringAt(state, "message")),
                      kLongest);
  };
  const Json& scheduled = manifest::FindCondition(status, "PodScheduled");
  if (StringAt(scheduled, "status") == "False") return words_of(scheduled);
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& container : At(status, list)) {
      const Json& waiting = At(container, "state", "waiting");
      // The message of a crash loop only counts the backoff, and would change the set's status.
      const bool says_why = !StringAt(waiting, "message").empty() &&
                            StringAt(waiting, "reason") != "CrashLoopBackOff";
      if (says_why) return words_of(waiting);
    }
  }
  return "";
}

std::string DestinationOf(const Json& pod_spec) {
  static const Json::json_pointer pin(manifest::kPinnedNode);
  if (!StringAt(pod_spec, "nodeName").empty()) return StringAt(pod_spec, "nodeName");
  return pod_spec.contains(pin) ? AsString(pod_spec[pin]) : "";
}

}  // namespace

std::string OwnerMark(const kube::Resource& resource, std::string_view name) {
  return absl::StrCat(resource.kind, "/", name);
}

std::string OwnedBy(const kube::Resource& resource, const kube::Key& owner) {
  return OwnerTerm(owner.ns, OwnerMark(resource, owner.name));
}

std::string OwnedByOnNode(const kube::Resource& resource, const kube::Key& owner,
                          std::string_view node) {
  return absl::StrCat(OwnedBy(resource, owner), " ", node);
}

std::string RefersTo(const kube::Resource& resource, const kube::Key& target) {
  return ReferenceTerm(resource.kind, target.ns, target.name);
}

std::string RefersTo(const manifest::Reference& reference, std::string_view ns) {
  return ReferenceTerm(reference.kind, ns, reference.name);
}

std::string Holds(const kube::Key& amqp_user) { return "h " + amqp_user.ToString(); }

std::string Publishes(std::string_view username) { return absl::StrCat("u ", username); }

std::string BackupsOf(std::string_view ns, std::string_view object) {
  return absl::StrCat("b ", ns, " ", object);
}

std::string OnNode(std::string_view ns, std::string_view node) {
  return absl::StrCat("n ", ns, " ", node);
}

Marked::Marked(const Json& manifest) : Object(manifest) {
  StringMap ours;
  for (const auto& [name, value] : At(manifest, "metadata", "annotations").items()) {
    if (name.starts_with("lockstep.dev/")) ours.emplace(name, AsString(value));
  }
  marks = PackedMap(ours);
  for (const Json& reference : At(manifest, "metadata", "ownerReferences")) {
    if (BoolAt(reference, "controller") == true) controller_uid = StringAt(reference, "uid");
    if (StringAt(reference, "kind") == kube::kNodes.kind) owned_by_node = true;
  }
  has_finalizer = std::ranges::count(At(manifest, "metadata", "finalizers"), marks::kFinalizer) > 0;
}

std::vector<std::string> Marked::IndexTerms() const {
  std::vector<std::string> terms;
  if (const std::string_view owner = Mark(marks::kOwner); !owner.empty()) {
    terms.push_back(OwnerTerm(key.ns, owner));
    if (const std::string_view node = Mark(marks::kNode); !node.empty()) {
      terms.push_back(absl::StrCat(terms.back(), " ", node));
    }
  }
  for (const auto& [amqp_user, username] : Held()) terms.push_back(Holds({key.ns, amqp_user}));
  for (const SavedHold& hold : SavedHoldsOf(*this)) terms.push_back(hold.Term());
  if (const std::string_view object = Mark(marks::kBackupOf); !object.empty()) {
    terms.push_back(BackupsOf(key.ns, object));
  }
  if (!Mark(kSavedHolds).empty()) {
    if (const auto set = Owner(kube::kConfiguredDaemonSets)) terms.push_back(SavedPodsOf(*set));
  }
  return terms;
}

std::optional<kube::Key> Marked::Owner(const kube::Resource& resource) const {
  std::string_view name = Mark(marks::kOwner);
  if (!absl::ConsumePrefix(&name, resource.kind) || !absl::ConsumePrefix(&name, "/")) {
    return std::nullopt;
  }
  return kube::Key{key.ns, std::string(name)};
}

StringMap Marked::Held() const {
  const std::string_view holds = Mark(marks::kHolds);
  return holds.empty() ? StringMap() : AsStringMap(ParseJson(holds).value_or(Json()));
}

Pod::Pod(const Json& manifest)
    : Marked(manifest),
      node_name(StringAt(manifest, "spec", "nodeName")),
      destination(DestinationOf(At(manifest, "spec"))),
      labels(AsStringMap(At(manifest, "metadata", "labels"))),
      known_to_autoscaler(At(manifest, "metadata", "annotations").contains(kDaemonSetPod)),
      references(manifest::References(manifest)) {
  for (const Json& owner : At(manifest, "metadata", "ownerReferences")) {
    if (BoolAt(owner, "controller") != true) continue;
    controller = absl::StrCat(StringAt(owner, "kind"), "/", StringAt(owner, "name"));
  }
  const Json& status = At(manifest, "status");
  const std::string& phase = StringAt(status, "phase");
  finished = manifest::HasEnded(manifest);
  const std::optional<absl::Time> transition =
      ParseTimestamp(StringAt(manifest::FindCondition(status, "Ready"), "lastTransitionTime"));
  if (!finished && manifest::IsTrue(status, "Ready")) ready_since = transition.value_or(created);
  if (finished) {
    trouble = StringAt(status, "reason").empty() ? phase : StringAt(status, "reason");
  } else if (!ready_since) {
    trouble = PodTrouble(status);
    pending_reason = PendingReason(status);
    unready_since = transition;
  }
}

std::vector<std::string> Pod::IndexTerms() const {
  std::vector<std::string> terms = Marked::IndexTerms();
  for (const manifest::Reference& reference : references) {
    terms.push_back(RefersTo(reference, key.ns));
  }
  if (!destination.empty()) terms.push_back(OnNode(key.ns, destination));
  return terms;
}

Config::Config(const Json& manifest) : Marked(manifest) {
  if (!Mark(marks::kOwner).empty()) digest = manifest::ContentDigest(manifest);
  if (Owner(kube::kAmqpUsers)) credential = PackedMap(*DecodeData(manifest));
}

std::shared_ptr<const StringMap> DecodeData(const Json& secret_or_config_map) {
  const bool is_secret = StringAt(secret_or_config_map, "kind") == kube::kSecrets.kind;
  StringMap data = is_secret ? StringMap() : AsStringMap(At(secret_or_config_map, "data"));
  for (const auto& [key, text] :
       AsStringMap(At(secret_or_config_map, is_secret ? "data" : "binaryData"))) {
    absl::Base64Unescape(text, &data[key]);
  }
  return std::make_shared<const StringMap>(std::move(data));
}

Json EncodeData(const StringMap& data) {
  Json encoded = Json::object();
  for (const auto& [key, value] : data) encoded[key] = absl::Base64Escape(value);
  return encoded;
}

}  // namespace lockstep::view
