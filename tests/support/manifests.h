// Small manifests for tests to vary.
#pragma once

#include <string_view>

#include "tests/support/yaml.h"

namespace lockstep {

// `base` with a merge patch in YAML.
inline Json With(Json base, std::string_view patch) {
  base.merge_patch(Yaml(patch));
  return base;
}

inline Json Annotated(Json object, const std::string& key, std::string_view value) {
  object["metadata"]["annotations"]["lockstep.dev/" + key] = value;
  return object;
}

inline Json Named(Json object, std::string_view name) {
  object["metadata"]["name"] = name;
  return object;
}

// These two are called "config", and have the key "a".
inline Json ConfigMap(std::string_view value, bool immutable = false) {
  Json object = Yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: config}}");
  object["data"]["a"] = value;
  if (immutable) object["immutable"] = true;
  return object;
}

inline Json ImmutableSecret(std::string_view value) {
  Json object = Yaml("{apiVersion: v1, kind: Secret, metadata: {name: config}, immutable: true}");
  object["stringData"]["a"] = value;
  return object;
}

// A workload called "web", whose selector and pods have the label app=`app`.
inline Json Workload(std::string_view kind, std::string_view app = "web",
                     std::string_view image = "web:1") {
  Json object = Yaml(R"({apiVersion: apps/v1, metadata: {name: web},
                         spec: {template: {spec: {containers: [{name: c}]}}}})");
  object["kind"] = kind;
  Json& spec = object["spec"];
  spec["selector"]["matchLabels"] = spec["template"]["metadata"]["labels"] = {{"app", app}};
  spec["template"]["spec"]["containers"][0]["image"] = image;
  return object;
}

inline Json Job(std::string_view image) {
  return With(Workload("Job", "job", image), R"({apiVersion: batch/v1, metadata: {name: job},
      spec: {selector: null, backoffLimit: 0, template: {spec: {restartPolicy: Never}}}})");
}

// `workload`, mounting the Secret or the ConfigMap "config".
inline Json MountingSecret(Json workload) {
  return With(std::move(workload),
              "spec: {template: {spec: {volumes: [{name: v, secret: {secretName: config}}]}}}");
}

inline Json MountingConfigMap(Json workload) {
  return With(std::move(workload),
              "spec: {template: {spec: {volumes: [{name: v, configMap: {name: config}}]}}}");
}

inline Json Claim(std::string_view storage_class) {
  Json object = Yaml(R"({apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}})");
  object["spec"]["storageClassName"] = storage_class;
  return object;
}

}  // namespace lockstep
