#include "lib/api/references.h"

namespace lockstep::api {

ReferringFields ReferringFieldsOf(const Json& spec) {
  ReferringFields fields{
      .secret_names = {&At(spec, "management", "credentialsSecretRef", "name"),
                       &At(spec, "management", "tls", "caSecretKeyRef", "name"),
                       &At(spec, "amqp", "tls", "caSecretKeyRef", "name"),
                       &At(spec, "passwordSecretKeyRef", "name")},
      .pod_specs = {&At(spec, "drain", "jobTemplate", "spec", "template", "spec")}};
  for (const Json& source : At(spec, "valuesFrom")) {
    fields.secret_names.push_back(&At(source, "secretRef", "name"));
    fields.config_map_names.push_back(&At(source, "configMapRef", "name"));
  }
  for (const Json& layer : At(spec, "overrides")) fields.pod_specs.push_back(&layer);
  return fields;
}

}  // namespace lockstep::api
