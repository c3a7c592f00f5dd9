// `lockstep render`: one node's configs and pod as an input would make them, with secrets masked.

#include <algorithm>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "cli/files.h"
#include "cli/manifest_flags.h"
#include "cli/plan/show.h"
#include "cli/report.h"
#include "cli/terminal.h"
#include "cli/yaml_text.h"
#include "lib/base/crypto.h"
#include "lib/preview/observe.h"

namespace lockstep::cli {
namespace {

struct Options {
  ManifestFlags input;
  std::string set;
  std::string node;
  std::string config;
  std::string file;
  bool offline = false;
};

struct Rendered {
  kube::Key set;
  ShownConfigs configs;
  Json resources;
  Json pod;
};

class Renderer {
 public:
  Renderer(const Options& options, const kube::Client& client, const Overlay& overlay)
      : options_(options), client_(client), overlay_(overlay) {}

  // For each set of the input that selects the node. The error has those of all sets.
  absl::StatusOr<std::vector<Rendered>> Run() && {
    RETURN_IF_ERROR(FindNode());
    std::vector<std::string> errors;
    for (const auto& [key, entry] : overlay_.Of(kube::kConfiguredDaemonSets)) {
      if (!options_.set.empty() && key.name != options_.set) continue;
      const absl::Status status = Add(std::make_shared<view::ConfiguredDaemonSet>(entry.object));
      for (const auto line : absl::StrSplit(status.message(), '\n', absl::SkipEmpty())) {
        errors.push_back(Printable(absl::StrCat(entry.origin, ": ", line)));
      }
    }
    if (errors.empty() && rendered_.empty()) errors = not_selected_;
    if (!errors.empty()) return absl::InvalidArgumentError(absl::StrJoin(errors, "\n"));
    if (!rendered_.empty()) return std::move(rendered_);
    return absl::NotFoundError(absl::StrCat("the input has no ConfiguredDaemonSet",
                                            options_.set.empty() ? "" : " ", options_.set));
  }

 private:
  absl::Status FindNode() {
    const kube::Key key{.name = options_.node};
    if (const Overlay::Entry* entry = overlay_.Find(kube::kNodes, key)) {
      nodes_.emplace(key.name, entry->object);
    } else if (options_.offline) {
      return absl::NotFoundError("the input has no Node " + key.name + "; add one with -f");
    } else {
      ASSIGN_OR_RETURN(const Json live, client_.Get(kube::kNodes, key));
      nodes_.emplace(key.name, live);
    }
    return absl::OkStatus();
  }

  absl::Status Add(const std::shared_ptr<const view::ConfiguredDaemonSet>& set) {
    const std::string& node = options_.node;
    Snapshot snapshot(client_);
    preview::State state{.naming_key = Secret(RandomBytes(32))};
    std::optional<preview::SavedPod> saved;
    if (!options_.offline) {
      ASSIGN_OR_RETURN(state, ReadState(client_, set->key));
      ASSIGN_OR_RETURN(saved, ReadSavedPod(client_, set->key, node));
      RETURN_IF_ERROR(snapshot.ReadSurroundings(*set));
      RETURN_IF_ERROR(snapshot.ReadNode(*set, node, saved));
      for (const auto& [key, unused] : overlay_.Of(kube::kAmqpUsers)) {
        RETURN_IF_ERROR(snapshot.ReadUser(key));
      }
    }
    const SetView view(snapshot, overlay_, nodes_, set, state,
                       options_.offline ? SetView::Reach::kOffline : SetView::Reach::kCluster);
    ASSIGN_OR_RETURN(
        const std::vector<Prediction> predicted,
        Predict(view, {preview::ChildrenOn(snapshot.caches(), view.inputs(), node, saved)},
                Purpose::kRender, absl::Now()));
    const preview::Assessment& real = predicted.front().assessment;
    if (!real.placement.fit().may_keep()) {
      not_selected_.push_back(absl::StrCat(set->key.ToString(), " does not select ", node,
                                           ", since ", real.placement.fit().why_not()));
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(real.successor.error);
    RETURN_IF_ERROR(real.successor.missing_source);
    if (real.successor.pod.is_null()) RETURN_IF_ERROR(predicted.front().error);
    ASSIGN_OR_RETURN(ShownConfigs configs, std::move(MaskedRenderer(view).Render({&real}).front()),
                     WithContext(_, "it renders, but not with secret values masked"));
    for (const std::string& warning : real.successor.warnings) {
      std::cerr << "warning: " << Printable(warning) << '\n';
    }
    rendered_.push_back(
        {set->key, std::move(configs), ShownResources(real.successor), ShownPod(real.successor)});
    return absl::OkStatus();
  }

  const Options& options_;
  const kube::Client& client_;
  const Overlay& overlay_;
  NodeInfos nodes_;
  std::vector<Rendered> rendered_;
  std::vector<std::string> not_selected_;
};

absl::StatusOr<std::vector<Rendered>> RenderOffline(const Options& options) {
  const ManifestFlags& input = options.input;
  ASSIGN_OR_RETURN(auto manifests,
                   ReadManifests(input.files, input.recursive, input.kustomizations));
  const std::string& ns = input.common.ns.empty() ? input.default_namespace : input.common.ns;
  ASSIGN_OR_RETURN(const Overlay overlay,
                   OverlayOf(std::move(manifests), ns.empty() ? "default" : ns));
  // The caches want a client, though they never use it.
  const kube::Client unconnected{kube::Connection()};
  return Renderer(options, unconnected, overlay).Run();
}

absl::StatusOr<std::vector<Rendered>> RenderInCluster(const Options& options) {
  std::vector<Rendered> rendered;
  const auto render = [&](const apply::Context& context, std::vector<manifest::Document> manifests,
                          apply::Record* record) -> absl::StatusOr<apply::Report> {
    ASSIGN_OR_RETURN(DryRun run, DryRunApply(context, std::move(manifests), record));
    std::erase_if(run.report.objects, [](const apply::Result& object) {
      return object.outcome != apply::Outcome::kFailed;
    });
    if (const std::string refusals = DescribeOutcomes(run.report); !refusals.empty()) {
      return absl::InvalidArgumentError(absl::StripSuffix(refusals, "\n"));
    }
    ASSIGN_OR_RETURN(rendered, Renderer(options, context.client, run.overlay).Run());
    return apply::Report();
  };
  RETURN_IF_ERROR(options.input.Run(render).status());
  return rendered;
}

// Leaves only the files that --config and --file name.
absl::Status Select(const Options& options, std::vector<Rendered>& sets) {
  std::vector<std::string> all;
  size_t found = 0;
  for (Rendered& set : sets) {
    set.pod = set.resources = Json();
    for (ShownConfig& config : set.configs) {
      const bool is_named = options.config.empty() || config.reference.name == options.config;
      std::erase_if(config.files, [&](const auto& file) {
        all.push_back(absl::StrCat(config.reference.name, "/", file.first));
        return !is_named || (!options.file.empty() && file.first != options.file);
      });
      found += config.files.size();
    }
    std::erase_if(set.configs, [](const ShownConfig& config) { return config.files.empty(); });
  }
  std::erase_if(sets, [](const Rendered& set) { return set.configs.empty(); });
  if (found == 1 || (found > 1 && options.file.empty())) return absl::OkStatus();
  return absl::NotFoundError(
      absl::StrCat(found == 0 ? "there is no such config or file"
                              : "several files have that name; name the set and --config",
                   ". The node has: ", all.empty() ? "none" : absl::StrJoin(all, ", ")));
}

Json AsJson(const std::string& node, const std::vector<Rendered>& sets) {
  Json json = {{"node", node}};
  for (const Rendered& set : sets) {
    Json entry = {{"namespace", set.set.ns}, {"name", set.set.name}, {"configs", Json::array()}};
    for (const auto& [config, files] : set.configs) {
      entry["configs"].push_back({{"kind", config.kind}, {"name", config.name}, {"files", files}});
    }
    if (!set.resources.is_null()) entry["nodeResources"] = set.resources;
    if (!set.pod.is_null()) entry["pod"] = set.pod;
    json["sets"].push_back(std::move(entry));
  }
  return json;
}

void Print(const std::vector<Rendered>& sets) {
  const Painter paint{WantsColour()};
  const char* gap = "";
  for (const Rendered& set : sets) {
    const auto print = [&](std::string_view title, std::string_view text) {
      std::cout << std::exchange(gap, "\n")
                << paint(Style::kBold, absl::StrCat("# ", set.set.ToString(), ": ", title)) << '\n';
      for (const std::string_view line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n')) {
        std::cout << Printable(line) << '\n';
      }
    };
    for (const ShownConfig& config : set.configs) {
      for (const auto& [file, text] : config.files) print(config.TitleOf(file), text);
    }
    if (!set.resources.is_null()) print("nodeResources", YamlText(set.resources));
    if (!set.pod.is_null()) print("Pod", YamlText(set.pod));
  }
}

absl::StatusOr<int> Run(const Options& options) {
  ASSIGN_OR_RETURN(std::vector<Rendered> sets,
                   options.offline ? RenderOffline(options) : RenderInCluster(options));
  if (!options.config.empty() || !options.file.empty()) RETURN_IF_ERROR(Select(options, sets));
  if (options.input.common.json()) {
    PrintJson(AsJson(options.node, sets));
  } else if (!options.file.empty()) {
    std::cout << sets.front().configs.front().files.begin()->second;
  } else {
    Print(sets);
  }
  return 0;
}

}  // namespace

Verb RenderVerb(Flags& program) {
  const auto options = std::make_shared<Options>();
  options->input.options.dry_run = true;
  Flags& command =
      program.Command("render", "Print one node's configs and pod, with secrets masked");
  options->input.AddInputTo(command);
  command.Add("set", options->set, "Only this ConfiguredDaemonSet of the input")
      .Add("--node", options->node, "The node")
      .Required()
      .Add("--config", options->config, "Only this config")
      .Add("--file", options->file, "Only this file, and nothing but its bytes")
      .Add("--offline", options->offline, "Use no cluster: the Node and sources are in the input")
      .NeedsOneOf({"--filename", "--kustomize"})
      .Footer(R"(Writes nothing. Offline, credentials are placeholders.

Examples:
  lockstep render -f nova.yaml --node cmp-17
  lockstep render -f nova.yaml -f nodes.yaml --offline --node cmp-17 --config nova --file nova.conf)");
  return {command, [options] { return Run(*options); }};
}

}  // namespace lockstep::cli
