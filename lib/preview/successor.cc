#include "lib/preview/successor.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::preview {
namespace {

// One node on its way through the calls below.
struct Draft {
  const Children* children;
  const nodes::v1::Placement* placement;
  Successor* successor;
  std::vector<Json> configs;
};

void DropFailed(std::vector<Draft>& drafts) {
  std::erase_if(drafts, [](const Draft& draft) { return !draft.successor->error.ok(); });
}

// Renders `request`'s templates for each draft, and hands over the outputs of those that worked.
void Render(const Deciders& deciders, naming::v1::RenderRequest request, std::vector<Draft>& drafts,
            absl::FunctionRef<std::string(const Draft&)> context,
            absl::FunctionRef<void(Draft&, const naming::v1::Rendering&)> use) {
  if (drafts.empty() || request.templates().empty()) return;
  for (const Draft& draft : drafts) request.add_contexts(context(draft));
  const absl::StatusOr<naming::v1::RenderResponse> response =
      rpc::AnsweringAll(request.contexts_size(), &naming::v1::RenderResponse::renderings_size,
                        deciders.render(request));
  for (int i = 0; Draft& draft : drafts) {
    absl::Status& error = draft.successor->error;
    error = response.ok() ? rpc::FromProto(response->renderings(i).error()) : response.status();
    if (error.ok())
      error = rpc::CheckAnswers(response->renderings(i).outputs_size(), request.templates_size());
    if (error.ok()) use(draft, response->renderings(i));
    ++i;
  }
  DropFailed(drafts);
}

void AddTemplate(naming::v1::RenderRequest& request, std::string name, const std::string& text) {
  naming::v1::Template& added = *request.add_templates();
  added.set_name(std::move(name));
  added.set_text(text);
}

// A node can edit its own labels and annotations, so of the node these templates see only its name.
void RenderUsers(const Deciders& deciders, const nodes::v1::PlaceNodesResponse& placed,
                 std::vector<Draft>& drafts) {
  const Json spec = ParseJson(placed.user_spec()).value_or(Json());
  for (Draft& draft : drafts) draft.successor->user_spec = spec;
  naming::v1::RenderRequest request;
  std::vector<Json::json_pointer> fields;
  const Json leaves = spec.flatten();
  for (const auto& [pointer, value] : leaves.items()) {
    if (!absl::StrContains(AsString(value), '{')) continue;
    fields.emplace_back(pointer);
    AddTemplate(request, "amqpUser" + pointer, AsString(value));
  }
  Render(
      deciders, std::move(request), drafts,
      [&](const Draft& draft) {
        return absl::StrCat(R"({"node":{"name":)", DumpJson(draft.children->node), R"(},"values":)",
                            placed.user_values(), "}");
      },
      [&](Draft& draft, const naming::v1::Rendering& rendering) {
        for (int i = 0; const Json::json_pointer& field : fields) {
          draft.successor->user_spec[field] = rendering.outputs(i++);
        }
        // An empty name would be taken for none, which means the default.
        const Json& user = At(draft.successor->user_spec, "user");
        if (user.is_string() && AsString(user).empty()) {
          draft.successor->error = WithReason(
              absl::InvalidArgumentError("amqpUser/user renders as an empty name"), "RenderFailed");
        }
      });
}

std::string ContextFor(const Draft& draft, bool secret) {
  std::string context =
      absl::StrCat(R"({"node":)", draft.placement->node(), R"(,"values":)",
                   secret ? draft.placement->values() : draft.placement->public_values());
  if (!draft.successor->user_spec.is_null()) {
    StringMap amqp = draft.children->credential.Unpack();
    for (const char* key : marks::kSecretKeys) {
      if (!secret) amqp.erase(key);
    }
    absl::StrAppend(&context, R"(,"amqp":)", DumpJson(amqp));
  }
  return context + "}";
}

std::string CredentialField(const Draft& draft, std::string_view key) {
  if (draft.successor->user_spec.is_null()) return "";
  return std::string(draft.children->credential.Get(key));
}

StringMap OwnHold(const Draft& draft) {
  if (draft.successor->user_spec.is_null()) return {};
  return {{draft.children->user->key.name, CredentialField(draft, "username")}};
}

// By content, since a version outlives a rotation that leaves its content alone.
StringMap HoldsOfFile(const std::string& text, const Inputs& inputs, const Draft& draft) {
  const std::string password = CredentialField(draft, "password");
  const bool has_own = !password.empty() && absl::StrContains(text, password);
  StringMap holds = has_own ? OwnHold(draft) : StringMap();
  for (const HeldSource& source : inputs.held_sources) {
    if (HasCredential(text, *source.data)) holds.insert(source.holds.begin(), source.holds.end());
  }
  return holds;
}

void MarkAsHolding(Json& manifest, const StringMap& holds) {
  if (!holds.empty()) manifest["metadata"]["annotations"][marks::kHolds] = DumpJson(holds);
}

void RenderConfigs(const Deciders& deciders, const Inputs& inputs, const kube::Resource& resource,
                   std::vector<Draft>& drafts) {
  const view::ConfiguredDaemonSet& set = *inputs.set;
  const bool secret = &resource == &kube::kSecrets;
  std::vector<const api::configured_daemon_set::Config*> configs;
  naming::v1::RenderRequest request;
  for (const auto& config : set.spec.configs) {
    if (&ConfigResource(config.kind) != &resource) continue;
    configs.push_back(&config);
    for (const auto& [file, text] : config.files) {
      AddTemplate(request,
                  absl::StrCat(config.name, "/", file,
                               secret ? "" : " (a ConfigMap, which sees no secret value)"),
                  text);
    }
  }
  Render(
      deciders, std::move(request), drafts,
      [&](const Draft& draft) { return ContextFor(draft, secret); },
      [&](Draft& draft, const naming::v1::Rendering& rendering) {
        for (int i = 0; const auto* config : configs) {
          Json& manifest = draft.configs.emplace_back(Json{{"immutable", true}});
          MarkAsChild(manifest, resource, set.key, draft.children->node);
          manifest["metadata"]["name"] = config->name;
          StringMap holds;
          for (const auto& [file, unused] : config->files) {
            const std::string& text = rendering.outputs(i++);
            manifest[secret ? "stringData" : "data"][file] = text;
            holds.merge(HoldsOfFile(text, inputs, draft));
          }
          MarkAsHolding(manifest, holds);
        }
      });
}

naming::v1::Bundle BundleFor(const Draft& draft) {
  const Children& children = *draft.children;
  naming::v1::Bundle bundle;
  bundle.set_scope(children.node);
  for (const Json& config : draft.configs) bundle.add_manifests(DumpJson(config));
  bundle.add_manifests(DumpJson(draft.successor->pod));
  for (const Version& version : children.configs) {
    if (version.config->deleting) continue;
    naming::v1::LiveVersion& live = *bundle.add_live();
    live.set_kind(version.resource->kind);
    live.set_name(version.config->key.name);
    live.set_version_of(version.config->Mark(marks::kVersionOf));
    live.set_digest(version.config->digest);
  }
  return bundle;
}

// A name follows from the content that we send. A version of that name is therefore the wanted one,
// even if admission has edited it since.
bool Exists(const naming::v1::NamedManifest& named, const Children& children) {
  return named.reused() || std::ranges::any_of(children.configs, [&](const Version& version) {
           return !version.config->deleting &&
                  version.Reference() == manifest::Reference{named.kind(), named.name()};
         });
}

absl::Status UseNames(const naming::v1::NamedBundle& bundle, const Draft& draft) {
  RETURN_IF_ERROR(rpc::FromProto(bundle.error()));
  RETURN_IF_ERROR(
      rpc::CheckAnswers(bundle.manifests_size(), static_cast<int>(draft.configs.size()) + 1));
  for (int i = 0; const Json& rendered : draft.configs) {
    const naming::v1::NamedManifest& named = bundle.manifests(i++);
    WantedConfig& config = draft.successor->configs.emplace_back(
        WantedConfig{.resource = &ConfigResource(named.kind()),
                     .name = named.name(),
                     .version_of = named.version_of(),
                     .manifest_to_create = Exists(named, *draft.children) ? "" : named.manifest()});
    for (const char* section : {"stringData", "data"}) {
      for (const auto& [file, text] : At(rendered, section).items()) config.files.push_back(file);
    }
  }
  ASSIGN_OR_RETURN(draft.successor->pod, ParseJson(bundle.manifests().rbegin()->manifest()));
  return absl::OkStatus();
}

void NameConfigs(const Deciders& deciders, const Inputs& inputs, std::vector<Draft>& drafts) {
  if (drafts.empty() || drafts.front().configs.empty()) return;
  naming::v1::NameVersionsRequest request;
  request.set_key(inputs.state.naming_key.Reveal());
  for (const Draft& draft : drafts) *request.add_bundles() = BundleFor(draft);
  const absl::StatusOr<naming::v1::NameVersionsResponse> response =
      rpc::AnsweringAll(request.bundles_size(), &naming::v1::NameVersionsResponse::bundles_size,
                        deciders.name_versions(request));
  for (int i = 0; Draft& draft : drafts) {
    draft.successor->error =
        response.ok() ? UseNames(response->bundles(i++), draft) : response.status();
  }
  DropFailed(drafts);
}

}  // namespace

std::vector<Successor> RenderSuccessors(const Deciders& deciders, const Inputs& inputs,
                                        const nodes::v1::PlaceNodesResponse& placed,
                                        absl::Span<const Children> nodes) {
  const view::ConfiguredDaemonSet& set = *inputs.set;
  std::vector<Successor> successors(nodes.size());
  std::vector<Draft> drafts;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const nodes::v1::Placement& placement = placed.placements(static_cast<int>(i));
    if (!placement.fit().may_keep() || set.deleting) continue;
    successors[i].error = placed.has_error() ? rpc::FromProto(placed.error()) : inputs.source_error;
    drafts.push_back({&nodes[i], &placement, &successors[i], {}});
  }
  DropFailed(drafts);

  if (!placed.user_spec().empty()) {
    RenderUsers(deciders, placed, drafts);
    // Config takes the username from the issued credential, and never derives it again.
    std::erase_if(drafts, [](const Draft& draft) { return draft.children->credential.empty(); });
  }
  RenderConfigs(deciders, inputs, kube::kSecrets, drafts);
  RenderConfigs(deciders, inputs, kube::kConfigMaps, drafts);
  for (Draft& draft : drafts) {
    Json& pod = draft.successor->pod = ParseJson(draft.placement->pod()).value_or(Json());
    MarkAsChild(pod, kube::kPods, set.key, draft.children->node);
    // Its own hold replaces those that the template lists, until the pod has been hashed.
    draft.successor->holds = view::Marked(pod).Held();
    MarkAsHolding(pod, OwnHold(draft));
  }
  NameConfigs(deciders, inputs, drafts);
  for (Draft& draft : drafts) {
    Json& pod = draft.successor->pod;
    const std::string hash = ShortHash(DumpJson(pod));
    pod["metadata"]["annotations"].update({{kPodHash, hash}, {kRevision, inputs.revision}});
    // A template can encode a password past recognition, so the pod holds whatever its sources do.
    // That is left out of the hash, since a rotation that changes no config must restart no pod.
    StringMap holds = OwnHold(draft);
    holds.merge(inputs.SourceHolds());
    holds.merge(draft.successor->holds);
    MarkAsHolding(pod, holds);
    draft.successor->holds = std::move(holds);
  }
  return successors;
}

}  // namespace lockstep::preview
