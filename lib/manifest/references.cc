#include "lib/manifest/references.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/functional/function_ref.h"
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
  visit(kSecret, At(spec, "management", "credentialsSecretRef", "name"));
  visit(kSecret, At(spec, "management", "tls", "caSecretKeyRef", "name"));
  visit(kSecret, At(spec, "amqp", "tls", "caSecretKeyRef", "name"));
  visit(kSecret, At(spec, "passwordSecretKeyRef", "name"));
  WalkSources(At(spec, "valuesFrom"), visit);
  for (const Json& layer : Items(At(spec, "overrides"))) WalkPodSpec(layer, visit);
  WalkPodSpec(At(spec, "drain", "jobTemplate", "spec", "template", "spec"), visit);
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

std::vector<Reference> References(const Json& manifest) {
  std::vector<Reference> found;
  Walk(manifest, [&](std::string_view kind, const Json& name) {
    found.push_back({std::string(kind), AsString(name)});
  });
  std::ranges::sort(found);
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

void RewriteReferences(Json& manifest, const std::map<Reference, std::string>& names) {
  Walk(manifest, [&](std::string_view kind, const Json& name) {
    const auto found = names.find({std::string(kind), AsString(name)});
    // `name` is part of `manifest`, which is not const.
    if (found != names.end()) const_cast<Json&>(name) = found->second;
  });
}

}  // namespace lockstep::manifest
