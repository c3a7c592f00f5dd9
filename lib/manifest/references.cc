#include "lib/manifest/references.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "lib/api/references.h"
#include "lib/base/marks.h"

namespace lockstep::manifest {
namespace {

constexpr std::string_view kSecret = "Secret";
constexpr std::string_view kConfigMap = "ConfigMap";

// `name` is a string inside the manifest, and not empty.
using Visit = absl::FunctionRef<void(std::string_view kind, const Json& name)>;

std::span<const Json> Items(const Json& list) {
  if (!list.is_array()) return {};
  return list.get_ref<const Json::array_t&>();
}

void WalkVolume(const Json& volume, Visit visit) {
  if (!volume.is_object()) return;
  // Storage drivers name their credentials in one of three ways.
  for (const Json& source : volume) {
    visit(kSecret, At(source, "secretName"));
    visit(kSecret, At(source, "secretRef", "name"));
    visit(kSecret, At(source, "nodePublishSecretRef", "name"));
  }
  visit(kConfigMap, At(volume, "configMap", "name"));
  for (const Json& source : Items(At(volume, "projected", "sources"))) {
    visit(kSecret, At(source, "secret", "name"));
    visit(kConfigMap, At(source, "configMap", "name"));
  }
}

void WalkSources(const Json& sources, Visit visit) {
  for (const Json& source : Items(sources)) {
    visit(kSecret, At(source, "secretRef", "name"));
    visit(kConfigMap, At(source, "configMapRef", "name"));
  }
}

void WalkPodSpec(const Json& spec, Visit visit) {
  for (const Json& volume : Items(At(spec, "volumes"))) WalkVolume(volume, visit);
  for (const Json& secret : Items(At(spec, "imagePullSecrets"))) visit(kSecret, At(secret, "name"));
  for (const char* list : {"containers", "initContainers", "ephemeralContainers"}) {
    for (const Json& container : Items(At(spec, list))) {
      WalkSources(At(container, "envFrom"), visit);
      for (const Json& variable : Items(At(container, "env"))) {
        visit(kSecret, At(variable, "valueFrom", "secretKeyRef", "name"));
        visit(kConfigMap, At(variable, "valueFrom", "configMapKeyRef", "name"));
      }
    }
  }
}

void WalkLockstepSpec(const Json& spec, Visit visit) {
  const api::ReferringFields fields = api::ReferringFieldsOf(spec);
  for (const Json* name : fields.secret_names) visit(kSecret, *name);
  for (const Json* name : fields.config_map_names) visit(kConfigMap, *name);
  for (const Json* pod : fields.pod_specs) WalkPodSpec(*pod, visit);
}

// A rule for several kinds of resource does not say which of them a name means.
void WalkRules(const Json& rules, Visit visit) {
  for (const Json& rule : Items(rules)) {
    const Json& resources = At(rule, "resources");
    for (const Json& name : Items(At(rule, "resourceNames"))) {
      if (resources == Json::array({"secrets"})) visit(kSecret, name);
      if (resources == Json::array({"configmaps"})) visit(kConfigMap, name);
    }
  }
}

void Walk(const Json& manifest, Visit visit_name) {
  const auto visit = [&](std::string_view kind, const Json& name) {
    if (!AsString(name).empty()) visit_name(kind, name);
  };
  const Json& spec = At(manifest, "spec");
  if (const Json* pod = PodTemplate(manifest)) WalkPodSpec(At(*pod, "spec"), visit);
  for (const Json& tls : Items(At(spec, "tls"))) visit(kSecret, At(tls, "secretName"));
  for (const char* list : {"secrets", "imagePullSecrets"}) {
    for (const Json& secret : Items(At(manifest, list))) visit(kSecret, At(secret, "name"));
  }
  if (StringAt(manifest, "kind") == "Role") WalkRules(At(manifest, "rules"), visit);
  if (StringAt(manifest, "apiVersion") == marks::kApiVersion) WalkLockstepSpec(spec, visit);
}

void WalkWithClaims(const Json& manifest, Visit visit) {
  Walk(manifest, visit);
  const Json* pod = PodTemplate(manifest);
  if (pod == nullptr) return;
  for (const Json& volume : Items(At(*pod, "spec", "volumes"))) {
    const Json& name = At(volume, "persistentVolumeClaim", "claimName");
    if (!AsString(name).empty()) visit(kClaim, name);
  }
}

std::vector<Reference> SortedAndDistinct(std::vector<Reference> references) {
  std::ranges::sort(references);
  references.erase(std::ranges::unique(references).begin(), references.end());
  return references;
}

// `source` is a volume source, an envFrom entry or a key selector.
void AddNeed(std::string_view kind, const Json& source, const char* name_field,
             std::vector<Need>& needs) {
  const std::string& name = StringAt(source, name_field);
  if (name.empty() || BoolAt(source, "optional") == true) return;
  Need& need = needs.emplace_back(Need{.reference = {std::string(kind), name}});
  if (source.contains("key")) need.keys.push_back(StringAt(source, "key"));
  for (const Json& item : At(source, "items")) need.keys.push_back(StringAt(item, "key"));
}

}  // namespace

const Json* PodTemplate(const Json& manifest) {
  const auto holds_pod = [](const Json& part) {
    const Json& spec = At(part, "spec");
    return spec.contains("containers") || spec.contains("volumes");
  };
  if (holds_pod(manifest)) return &manifest;
  for (const Json* part : {&At(manifest, "spec", "template"), &At(manifest, "template"),
                           &At(manifest, "spec", "jobTemplate", "spec", "template"),
                           &At(manifest, "data", "spec", "template")}) {
    if (holds_pod(*part)) return part;
  }
  return nullptr;
}

Json* PodTemplate(Json& manifest) {
  return const_cast<Json*>(PodTemplate(std::as_const(manifest)));
}

StringMap HeldUsers(const Json& manifest) {
  const Json* pod = PodTemplate(manifest);
  if (pod == nullptr) return {};
  const std::string& holds = StringAt(*pod, "metadata", "annotations", marks::kHolds);
  return holds.empty() ? StringMap() : AsStringMap(ParseJson(holds).value_or(Json()));
}

std::vector<Reference> References(const Json& manifest) {
  std::vector<Reference> found;
  Walk(manifest, [&](std::string_view kind, const Json& name) {
    found.push_back({std::string(kind), AsString(name)});
  });
  return SortedAndDistinct(std::move(found));
}

bool IsTemplate(std::string_view text) {
  return absl::StrContains(text, "{{") || absl::StrContains(text, "{%");
}

std::vector<Reference> TemplatedReferences(const Json& manifest) {
  std::vector<Reference> found;
  WalkWithClaims(manifest, [&](std::string_view kind, const Json& name) {
    if (IsTemplate(AsString(name))) found.push_back({std::string(kind), AsString(name)});
  });
  return SortedAndDistinct(std::move(found));
}

std::vector<Need> NeedsOf(const Json& pod_spec) {
  std::vector<Need> needs;
  for (const Json& volume : At(pod_spec, "volumes")) {
    AddNeed(kSecret, At(volume, "secret"), "secretName", needs);
    AddNeed(kSecret, At(volume, "csi", "nodePublishSecretRef"), "name", needs);
    AddNeed(kConfigMap, At(volume, "configMap"), "name", needs);
    AddNeed(kClaim, At(volume, "persistentVolumeClaim"), "claimName", needs);
    for (const Json& source : At(volume, "projected", "sources")) {
      AddNeed(kSecret, At(source, "secret"), "name", needs);
      AddNeed(kConfigMap, At(source, "configMap"), "name", needs);
    }
  }
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : At(pod_spec, list)) {
      for (const Json& source : At(container, "envFrom")) {
        AddNeed(kSecret, At(source, "secretRef"), "name", needs);
        AddNeed(kConfigMap, At(source, "configMapRef"), "name", needs);
      }
      for (const Json& variable : At(container, "env")) {
        AddNeed(kSecret, At(variable, "valueFrom", "secretKeyRef"), "name", needs);
        AddNeed(kConfigMap, At(variable, "valueFrom", "configMapKeyRef"), "name", needs);
      }
    }
  }
  return needs;
}

void RewriteReferences(Json& manifest, const std::map<Reference, std::string>& names) {
  WalkWithClaims(manifest, [&](std::string_view kind, const Json& name) {
    const auto found = names.find({std::string(kind), AsString(name)});
    // `name` is part of `manifest`, which is not const.
    if (found != names.end()) const_cast<Json&>(name) = found->second;
  });
}

}  // namespace lockstep::manifest
