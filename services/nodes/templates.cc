#include "services/nodes/templates.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace lockstep::nodes {

absl::Status CheckPodTemplate(const Json& pod) {
  const Json& spec = At(pod, "spec");
  if (!spec.is_object()) return absl::InvalidArgumentError("spec must be a map");
  const std::pair<const char*, const Json&> maps[] = {
      {"metadata", At(pod, "metadata")},
      {"metadata.labels", At(pod, "metadata", "labels")},
      {"metadata.annotations", At(pod, "metadata", "annotations")},
      {"spec.affinity", At(spec, "affinity")},
      {"spec.affinity.nodeAffinity", At(spec, "affinity", "nodeAffinity")}};
  for (const auto& [path, value] : maps) {
    if (!value.is_null() && !value.is_object()) {
      return absl::InvalidArgumentError(absl::StrCat(path, " must be a map"));
    }
  }
  const auto is_list = [](const Json& value) {
    return value.is_null() ||
           (value.is_array() && std::ranges::all_of(value, std::mem_fn(&Json::is_object)));
  };
  for (const char* field : {"tolerations", "containers", "initContainers"}) {
    const Json& list = At(spec, field);
    if (!is_list(list) ||
        !std::ranges::all_of(list, [&](const Json& item) { return is_list(At(item, "env")); })) {
      return absl::InvalidArgumentError(
          absl::StrCat("spec.", field, " and any env in it must be lists of maps"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Json> DrainJob(Json job, const std::string& node, absl::Duration timeout) {
  RETURN_IF_ERROR(WithContext(CheckPodTemplate(At(job, "spec", "template")),
                              "drain.jobTemplate.spec.template"));
  Json& spec = job["spec"];
  spec.erase("ttlSecondsAfterFinished");
  spec.emplace("activeDeadlineSeconds", std::max<int64_t>(1, absl::ToInt64Seconds(timeout)));
  Json& pod = spec["template"]["spec"];
  pod.emplace("restartPolicy", "Never");
  const Json variable = {{"name", "NODE_NAME"}, {"value", node}};
  for (const char* list : {"initContainers", "containers"}) {
    if (!pod.contains(list)) continue;
    for (Json& container : pod[list]) {
      // First, so that the other variables can refer to it.
      Json env = Json::array({variable});
      for (const Json& other : At(container, "env")) {
        if (At(other, "name") != variable["name"]) env.push_back(other);
      }
      container["env"] = std::move(env);
    }
  }
  return job;
}

}  // namespace lockstep::nodes
