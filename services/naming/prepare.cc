#include <map>
#include <tuple>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/credential.h"
#include "lib/manifest/references.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/load.h"
#include "services/naming/input.h"
#include "services/naming/kinds.h"
#include "services/naming/mark_names.h"
#include "services/naming/mentions.h"
#include "services/naming/naming.h"
#include "services/naming/template.h"

namespace lockstep::naming {
namespace {

// Group and kind, namespace, name.
using Identity = std::tuple<std::string, std::string, std::string>;

bool IsSecretKey(std::string_view key) { return std::ranges::count(marks::kSecretKeys, key) > 0; }

// Adds to `context` the credentials that `source` names, and notes them in `holds`.
absl::Status Provide(const jinja::Template& source, manifest::CredentialView view,
                     const v1::PrepareRequest& request, Json& context, Json& holds) {
  const std::set<std::string> variables = source.Variables();
  for (const auto& [alias, credential] : request.credentials()) {
    const std::string prefix = absl::StrCat("amqp.", alias, ".");
    if (std::ranges::none_of(variables, [&](const std::string& variable) {
          return variable.starts_with(prefix) || prefix.starts_with(variable + ".");
        })) {
      continue;
    }
    RETURN_IF_ERROR(rpc::FromProto(credential.error()));
    for (const std::string& variable : variables) {
      if (!view.secret && variable.starts_with(prefix) &&
          IsSecretKey(variable.substr(variable.rfind('.') + 1))) {
        return InvalidManifest(
            absl::StrCat("a ConfigMap may not use ", variable, "; make it a Secret"));
      }
    }
    context["amqp"][alias] = manifest::CredentialVariables(
        {credential.data().begin(), credential.data().end()},
        {credential.vhosts().begin(), credential.vhosts().end()}, view);
    holds[credential.amqp_user()] = StringAt(context, "amqp", alias, "username");
  }
  return absl::OkStatus();
}

absl::Status RenderValues(Json& config, const v1::PrepareRequest& request) {
  const bool secret = GroupKind(config) == "Secret";
  const bool is_jinja2 = Annotation(config, kTemplate) == "jinja2";
  jinja::Environment environment(
      TemplateSettings(is_jinja2 ? v1::TEMPLATE_SYNTAX_JINJA2 : v1::TEMPLATE_SYNTAX_UNSPECIFIED,
                       absl::StrCat("set ", kTemplate, ": jinja2")));
  TemplateErrors errors;
  Json holds;
  int64_t budget = kRenderBudget;
  for (auto [key, text] : AsStringMap(At(config, "data"))) {
    // ReadManifest() has checked the encoding.
    if (secret) text = *DecodeBase64(text);
    // Binary values, such as a keytab beside the config file, are no templates.
    if (!IsUtf8(text)) continue;
    if (budget < 0 || errors.full()) break;
    const absl::StatusOr<jinja::Template> source = environment.Parse(key, text);
    errors.Add(source.status());
    if (!source.ok()) continue;
    Json context = Json::object();
    const manifest::CredentialView view{.secret = secret,
                                        .derived = is_jinja2 || manifest::NamesHostsOrVhosts(text)};
    RETURN_IF_ERROR(Provide(*source, view, request, context, holds));
    const absl::StatusOr<std::string> output =
        source->Render(std::array{&std::as_const(context)}, budget);
    errors.Add(output.status());
    if (!output.ok()) continue;
    RETURN_IF_ERROR(rpc::Hold(output->size()));
    config["data"][key] = secret ? absl::Base64Escape(*output) : *output;
  }
  if (!holds.is_null()) config["metadata"]["annotations"][marks::kHolds] = DumpJson(holds);
  return errors.ToStatus("RenderFailed");
}

absl::StatusOr<Json> PrepareOne(std::string_view text, const v1::PrepareRequest& request) {
  ASSIGN_OR_RETURN(Json object, ReadManifest(text));
  RETURN_IF_ERROR(CheckMarkNames(object));
  // So that the output of `kubectl get` can be applied.
  StripServerFields(object);
  Json& metadata = object["metadata"];
  metadata.erase("managedFields");
  if (At(metadata, "annotations").is_object()) {
    metadata["annotations"].erase(kLastApplied);
    metadata["annotations"].erase(kApplied);
  }
  // Kubernetes fills these rules in, so an empty list would be fought over for ever.
  if (object.contains("aggregationRule") && At(object, "rules").empty()) object.erase("rules");
  if (IsTemplate(object)) RETURN_IF_ERROR(RenderValues(object, request));
  return object;
}

// Pods then record the usernames that they hold, and a new username rolls them.
void PassHoldsOn(const Json& config, Json& workload) {
  const Json held = ParseJson(Annotation(config, marks::kHolds)).value_or(Json());
  Json* pod = manifest::PodTemplate(workload);
  if (pod == nullptr || !held.is_object()) return;
  Json holds = ParseJson(Annotation(*pod, marks::kHolds)).value_or(Json());
  holds.merge_patch(held);
  pod->merge_patch({{"metadata", {{"annotations", {{marks::kHolds, DumpJson(holds)}}}}}});
}

absl::Status AddPrerequisites(const std::vector<Json>& objects, v1::PrepareResponse& response) {
  for (int other = 0; other < response.manifests_size(); ++other) {
    if (!CanBePrerequisite(objects[other])) continue;
    for (int i = 0; i < response.manifests_size(); ++i) {
      if (i == other || !IsPrerequisite(objects[other], objects[i])) continue;
      RETURN_IF_ERROR(rpc::Hold(sizeof(other)));
      response.mutable_manifests(i)->add_prerequisites(other);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::PrepareResponse> Prepare(const v1::PrepareRequest& request) {
  RETURN_IF_ERROR(CheckBatchSize(request.manifests_size()));
  v1::PrepareResponse response;
  std::vector<Json> objects;
  std::map<Identity, int> positions;
  for (const std::string& text : request.manifests()) {
    absl::StatusOr<Json> object = PrepareOne(text, request);
    // One that failed keeps its identity, so that those which need it wait for it.
    const Json& known =
        objects.emplace_back(object.ok() ? std::move(*object) : ParseJson(text).value_or(Json()));
    const auto [first, unique] =
        positions.emplace(Identity{GroupKind(known), StringAt(known, "metadata", "namespace"),
                                   StringAt(known, "metadata", "name")},
                          response.manifests_size());
    v1::PreparedManifest& prepared = *response.add_manifests();
    if (!object.ok()) {
      *prepared.mutable_error() = rpc::ToProto(object.status());
    } else if (!unique) {
      *prepared.mutable_error() = rpc::ToProto(InvalidManifest("it is given more than once"));
      *response.mutable_manifests(first->second)->mutable_error() = prepared.error();
    }
  }

  for (int i = 0; i < response.manifests_size(); ++i) {
    Json& object = objects[i];
    v1::PreparedManifest& prepared = *response.mutable_manifests(i);
    if (prepared.has_error()) continue;
    for (const manifest::Reference& reference : manifest::References(object)) {
      const auto needed = positions.find(
          {reference.kind, StringAt(object, "metadata", "namespace"), reference.name});
      if (needed == positions.end()) continue;
      prepared.add_needs(needed->second);
      PassHoldsOn(objects[needed->second], object);
    }
    prepared.set_stage(StageOf(object));
    prepared.set_versioned(request.fixed_names() ? Annotation(object, kNaming) == "versioned"
                                                 : IsVersioned(object));
    prepared.set_adopt(Annotation(object, kAdopt) == "true");
    prepared.set_manifest(DumpJson(object));
    RETURN_IF_ERROR(rpc::Hold(prepared.ByteSizeLong()));
  }
  RETURN_IF_ERROR(AddPrerequisites(objects, response));
  RETURN_IF_ERROR(AddMentions(std::move(objects), response));
  return response;
}

}  // namespace lockstep::naming
