#include "cli/plan/show.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "cli/line_diff.h"
#include "cli/yaml_text.h"
#include "lib/base/marks.h"
#include "re2/re2.h"

namespace lockstep::cli {
namespace {

using preview::Successor;

// From the name that the spec gives each config, to that of its version.
std::map<manifest::Reference, std::string> VersionsOf(const Successor& successor) {
  std::map<manifest::Reference, std::string> versions;
  for (const preview::WantedConfig& config : successor.configs) {
    versions[{config.resource->kind, config.version_of}] = config.name;
  }
  return versions;
}

absl::StatusOr<ShownConfigs> ConfigsOf(const Successor& masked) {
  RETURN_IF_ERROR(masked.error);
  ShownConfigs configs;
  for (const preview::WantedConfig& config : masked.configs) {
    ASSIGN_OR_RETURN(const Json manifest, ParseJson(config.manifest_to_create));
    configs.push_back({{config.resource->kind, config.version_of}, *view::DecodeData(manifest)});
  }
  return configs;
}

FileDiff Remark(std::string name, std::string_view text) {
  return {std::move(name), {absl::StrCat("\\ ", text)}};
}

void DiffConfigs(const ShownNode& before, const ShownNode& after, std::vector<FileDiff>& files) {
  if (!before.configs.ok() || !after.configs.ok()) {
    const absl::Status& why = after.configs.ok() ? before.configs.status() : after.configs.status();
    const std::string_view first_line = why.message().substr(0, why.message().find('\n'));
    return files.push_back(
        Remark("Configs",
               absl::StrCat("They change, but do not render with masked values: ", first_line)));
  }
  auto old_versions = VersionsOf(before.prediction.assessment.successor);
  auto new_versions = VersionsOf(after.prediction.assessment.successor);
  std::map<manifest::Reference, std::map<std::string, std::pair<std::string, std::string>>> texts;
  for (const ShownConfig& config : *before.configs) {
    for (const auto& [file, text] : config.files) {
      texts[config.reference][config.TitleOf(file)].first = text;
    }
  }
  for (const ShownConfig& config : *after.configs) {
    for (const auto& [file, text] : config.files) {
      texts[config.reference][config.TitleOf(file)].second = text;
    }
  }
  for (const auto& [config, by_title] : texts) {
    if (old_versions[config] == new_versions[config]) continue;
    const size_t shown = files.size();
    for (const auto& [title, text] : by_title) {
      if (text.first != text.second) files.push_back({title, UnifiedDiff(text.first, text.second)});
    }
    if (files.size() > shown) continue;
    files.push_back(Remark(absl::StrCat(config.kind, " ", config.name),
                           "It has changed in a way that does not show with masked values."));
  }
}

void DiffJson(std::string name, const Json& before, const Json& after,
              std::vector<FileDiff>& files) {
  if (before == after) return;
  files.push_back({std::move(name), UnifiedDiff(YamlText(before), YamlText(after))});
}

Json SpecOfUser(const Successor& successor, const std::string& alias) {
  const auto user = successor.users.find(alias);
  return user == successor.users.end() ? Json() : ToJson(user->second);
}

void DiffPrerequisites(const Successor& before, const Successor& after,
                       std::vector<FileDiff>& files) {
  if (before.users != after.users) {
    auto all = before.users;
    all.insert(after.users.begin(), after.users.end());
    for (const auto& [alias, unused] : all) {
      DiffJson(alias.empty() ? "amqpUser" : "amqpUsers[" + alias + "]", SpecOfUser(before, alias),
               SpecOfUser(after, alias), files);
    }
  }
  if (before.resources == after.resources) return;
  const size_t shown = files.size();
  DiffJson("nodeResources", ShownResources(before), ShownResources(after), files);
  if (files.size() == shown)
    files.push_back(Remark("nodeResources", "A Secret's value has changed."));
}

void AddVariables(const preview::Assessment& node, std::string_view when, StringMap& variables) {
  for (const auto& [alias, user] : node.children.users) {
    variables[absl::StrCat(when, " user ", alias)] = user.object->status.username;
  }
  const auto& traits = node.placement.fit().traits();
  if (traits.empty()) return;
  // The traits name the labels, annotations and addresses that the templates mention. A label may
  // equal a value by chance, so it only explains a difference between nodes with the same values.
  const size_t values = absl::HashOf(node.placement.public_values());
  const Json seen = ParseJson(node.placement.node()).value_or(Json());
  for (const char* section : {"labels", "annotations", "addresses"}) {
    for (const auto& [key, value] : At(seen, section).items()) {
      const std::string trait = absl::StrCat("node.", section, ".", key);
      if (traits.contains(trait)) variables[absl::StrCat(when, trait, values)] = AsString(value);
    }
  }
}

}  // namespace

std::string ShownConfig::TitleOf(const std::string& file) const {
  return absl::StrCat(reference.kind, " ", reference.name, ", ", file);
}

MaskedRenderer::MaskedRenderer(const SetView& set_view, const MaskedRenderer* before)
    : view_(set_view),
      sources_(set_view, before == nullptr ? nullptr : &before->sources_),
      inputs_(set_view.ReadInputs(sources_, set_view.inputs().state)) {}

std::vector<absl::StatusOr<ShownConfigs>> MaskedRenderer::Render(
    const std::vector<const preview::Assessment*>& nodes) const {
  std::vector<absl::StatusOr<ShownConfigs>> shown;
  if (nodes.empty()) return shown;
  std::vector<preview::Children> masked;
  masked.reserve(nodes.size());
  for (const preview::Assessment* node : nodes) masked.push_back(sources_.Masked(node->children));
  const absl::StatusOr<preview::Assessments> assessed = preview::Assess(
      view_.deciders(), inputs_, preview::NodePlanCache(), std::move(masked), {}, absl::Now());
  shown.reserve(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    shown.push_back(assessed.ok() ? ConfigsOf(assessed->nodes[i].successor) : assessed.status());
  }
  return shown;
}

Json ShownPod(const Successor& successor) {
  Json pod = successor.pod;
  if (pod.is_null()) return pod;
  std::map<manifest::Reference, std::string> names;
  for (const auto& [plain, version] : VersionsOf(successor)) {
    names[{plain.kind, version}] = plain.name;
  }
  manifest::RewriteReferences(pod, names);
  for (const char* annotation : {preview::kPodHash, preview::kRevision, marks::kHolds}) {
    pod["metadata"]["annotations"].erase(annotation);
  }
  return pod;
}

// Also those of the Secrets inside it, as a ManifestSet has them.
void MaskSecrets(Json& manifest) {
  if (!manifest.is_structured()) return;
  for (const char* section : {"data", "stringData"}) {
    if (StringAt(manifest, "kind") != kube::kSecrets.kind || !manifest.contains(section)) continue;
    for (Json& value : manifest[section]) value = kMask;
  }
  for (Json& member : manifest) MaskSecrets(member);
}

Json ShownResources(const Successor& successor) {
  Json resources;
  for (const Json& resource : successor.resources) resources.push_back(resource);
  MaskSecrets(resources);
  return resources;
}

bool ConfigsDiffer(const Successor& before, const Successor& after) {
  return VersionsOf(before) != VersionsOf(after);
}

NodeDiff DiffOf(const ShownNode& before, const ShownNode& after) {
  const preview::Assessment& was = before.prediction.assessment;
  const preview::Assessment& will_be = after.prediction.assessment;
  const std::string& node = will_be.children.node;
  NodeDiff diff{.node = node, .change = after.prediction.change};
  if (after.prediction.awaits_source) {
    diff.files.push_back(Remark("Configs and pod",
                                "Not rendered, since they read a source that is yet to be made."));
  } else {
    DiffConfigs(before, after, diff.files);
    DiffJson("Pod", ShownPod(was.successor), ShownPod(will_be.successor), diff.files);
  }
  DiffPrerequisites(was.successor, will_be.successor, diff.files);

  diff.variables = {{"name", node},
                    {"short name", node.substr(0, node.find('.'))},
                    {"name in a pattern", absl::StrReplaceAll(node, {{".", "\\."}})},
                    {"quoted name", RE2::QuoteMeta(node)},
                    {"pod", kube::Key::Of(will_be.successor.pod).name}};
  AddVariables(was, "old", diff.variables);
  AddVariables(will_be, "new", diff.variables);
  return diff;
}

}  // namespace lockstep::cli
