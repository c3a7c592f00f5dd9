#include "lib/preview/caches.h"

namespace lockstep::preview {

Workload::Workload(const Json& manifest)
    : Object(manifest),
      selector(
          manifest::SelectorFrom(At(manifest, "spec", "selector")).value_or(manifest::Selector())),
      pod_labels(AsStringMap(At(manifest, "spec", "template", "metadata", "labels"))),
      makes_pods(!deleting && IntAt(manifest, "spec", "replicas") != 0) {
  Json fields = Json::object();
  for (const char* field : {"nodeName", "nodeSelector", "affinity", "tolerations", "hostNetwork"}) {
    const Json& value = At(manifest, "spec", "template", "spec", field);
    if (!value.is_null()) fields[field] = value;
  }
  scheduling = DumpJson(fields);
}

}  // namespace lockstep::preview
