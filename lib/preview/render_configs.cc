#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/manifest/credential.h"
#include "lib/preview/draft.h"

namespace lockstep::preview {
namespace {

using Config = api::configured_daemon_set::Config;

std::vector<std::string> VhostsOf(const api::amqp_user::Spec& spec) {
  std::vector<std::string> names;
  for (const auto& vhost : spec.vhosts) names.push_back(vhost.name);
  return names;
}

std::string ContextFor(const Inputs& inputs, const Draft& draft, manifest::CredentialView view) {
  Json amqp;
  // The vhosts are the wanted ones, or a config could not name a vhost that comes with it.
  for (const auto& [alias, spec] : draft.successor->users) {
    const StringMap credential = draft.children->users.at(alias).credential.Unpack();
    (alias.empty() ? amqp : amqp[alias]) = CredentialVariables(credential, VhostsOf(spec), view);
  }
  for (const auto& [alias, user] : inputs.shared_users) {
    amqp[alias] = CredentialVariables(*user.credential, VhostsOf(user.object->spec), view);
  }
  const nodes::v1::Placement& placement = *draft.placement;
  return absl::StrCat(R"({"node":)", placement.node(), R"(,"values":)",
                      view.secret ? placement.values() : placement.public_values(),
                      amqp.is_null() ? "" : R"(,"amqp":)" + DumpJson(amqp), "}");
}

// By content, since a version outlives a rotation that leaves its content alone.
void AddHoldsOfFile(const std::string& text, const Inputs& inputs, const Draft& draft,
                    StringMap& holds) {
  for (const auto& [alias, spec] : draft.successor->users) {
    const User& user = draft.children->users.at(alias);
    const std::string_view password = user.credential.Get("password");
    if (password.empty() || !absl::StrContains(text, password)) continue;
    holds.emplace(user.object->key.name, user.credential.Get("username"));
  }
  for (const auto* sources : {&inputs.held_sources, &draft.held_sources}) {
    for (const Source& source : *sources) {
      if (HasCredential(text, *source.data)) holds.insert(source.holds.begin(), source.holds.end());
    }
  }
}

void RenderKind(const Deciders& deciders, const Inputs& inputs, const kube::Resource& resource,
                Drafts& drafts) {
  const view::ConfiguredDaemonSet& set = *inputs.set;
  manifest::CredentialView view{
      .secret = &resource == &kube::kSecrets,
      .derived = set.spec.template_syntax == api::configured_daemon_set::kJinja2};
  for (const auto& [name, text] : set.spec.partials)
    view.derived |= manifest::NamesHostsOrVhosts(text);
  std::vector<const Config*> configs;
  Templates templates(set);
  for (const Config& config : set.spec.configs) {
    if (&ConfigResource(config.kind) != &resource) continue;
    configs.push_back(&config);
    for (const auto& [file, text] : config.files) {
      templates.Add(absl::StrCat(config.name, "/", file,
                                 view.secret ? "" : " (a ConfigMap, which sees no secret value)"),
                    text);
      view.derived |= manifest::NamesHostsOrVhosts(text);
    }
  }
  const auto context = [&](const Draft& draft) { return ContextFor(inputs, draft, view); };
  const auto use = [&](Draft& draft, const naming::v1::Rendering& rendering) {
    for (int i = 0; const Config* config : configs) {
      Json& manifest = draft.configs.emplace_back(Json{{"immutable", true}});
      MarkAsChild(manifest, resource, set.key, draft.children->node);
      manifest["metadata"]["name"] = config->name;
      StringMap holds;
      for (const auto& [file, unused] : config->files) {
        const std::string& text = rendering.outputs(i++);
        manifest[view.secret ? "stringData" : "data"][file] = text;
        AddHoldsOfFile(text, inputs, draft, holds);
      }
      MarkAsHolding(manifest, holds);
    }
    return absl::OkStatus();
  };
  templates.Render(deciders, drafts, context, use);
}

// Where a Secret's template has a mistake, the ConfigMaps are tried too, so that all show at once.
void AddErrorsOfConfigMaps(const Deciders& deciders, const Inputs& inputs, Drafts drafts) {
  std::erase_if(
      drafts, [](const Draft& draft) { return !absl::IsInvalidArgument(draft.successor->error); });
  std::vector<std::pair<Successor*, absl::Status>> firsts;
  for (const Draft& draft : drafts) firsts.emplace_back(draft.successor, draft.successor->error);
  RenderKind(deciders, inputs, kube::kConfigMaps, drafts);
  for (const auto& [successor, first] : firsts) {
    const absl::Status second = std::exchange(successor->error, first);
    if (!absl::IsInvalidArgument(second) || second.message() == first.message()) continue;
    successor->error = WithReason(
        absl::InvalidArgumentError(absl::StrCat(first.message(), "\n", second.message())),
        ReasonOf(first));
  }
}

}  // namespace

void RenderConfigs(const Deciders& deciders, const Inputs& inputs, Drafts& drafts) {
  // Config takes each username from the issued credential, and never derives it again.
  std::erase_if(drafts, [](const Draft& draft) {
    return std::ranges::any_of(draft.successor->users, [&](const auto& wanted) {
      const auto user = draft.children->users.find(wanted.first);
      return user == draft.children->users.end() || user->second.credential.empty();
    });
  });
  Drafts all = drafts;
  RenderKind(deciders, inputs, kube::kSecrets, drafts);
  AddErrorsOfConfigMaps(deciders, inputs, std::move(all));
  RenderKind(deciders, inputs, kube::kConfigMaps, drafts);
}

}  // namespace lockstep::preview
