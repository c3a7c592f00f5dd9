// A node can edit its own labels and annotations. The templates that choose its rights, its
// resources and what it reads therefore see neither.

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/preview/draft.h"
#include "re2/re2.h"

namespace lockstep::preview {
namespace {

using Outputs = google::protobuf::RepeatedPtrField<std::string>::const_iterator;

absl::Status RenderFailed(std::string_view message) {
  return WithReason(absl::InvalidArgumentError(message), "RenderFailed");
}

absl::Status CheckName(std::string_view field, const std::string& name) {
  static const LazyRE2 subdomain = {"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?"};
  if (RE2::FullMatch(name, *subdomain)) return absl::OkStatus();
  return RenderFailed(absl::StrCat(field, " renders as ", DumpJson(Abbreviate(name, 260)),
                                   ", which no object can be called"));
}

// A JSON value whose strings are templates.
class Tree {
 public:
  Tree(Json value, std::string_view field, Templates& templates) : value_(std::move(value)) {
    const Json leaves = value_.flatten();
    for (const auto& [pointer, leaf] : leaves.items()) {
      if (!absl::StrContains(AsString(leaf), '{')) continue;
      fields_.emplace_back(pointer);
      templates.Add(absl::StrCat(field, pointer), AsString(leaf));
    }
  }

  // Takes as many outputs as it has added templates.
  Json Rendered(Outputs& outputs) const {
    Json value = value_;
    for (const Json::json_pointer& field : fields_) value[field] = *outputs++;
    return value;
  }

 private:
  Json value_;
  std::vector<Json::json_pointer> fields_;
};

std::string FieldOfUser(const std::string& alias) {
  return alias.empty() ? "amqpUser" : absl::StrCat("amqpUsers[", alias, "]/spec");
}

// From each reference whose name is a template, to a field that has it.
std::map<manifest::Reference, std::string> TemplatedNames(const view::ConfiguredDaemonSet& set) {
  std::map<manifest::Reference, std::string> fields;
  for (int i = 0; const auto& entry : set.spec.values_from) {
    const std::string field = absl::StrCat("valuesFrom[", i++, "]");
    if (manifest::IsTemplate(ReferenceOf(entry).name)) fields.emplace(ReferenceOf(entry), field);
  }
  const auto add = [&](const Json& pod, std::string_view field) {
    for (const manifest::Reference& reference : manifest::TemplatedReferences(pod)) {
      fields.emplace(reference, absl::StrCat(field, " (the name of a ", reference.kind, ")"));
    }
  };
  add(set.spec.template_, "template");
  for (const auto& entry : set.spec.overrides) {
    add({{"spec", {{"containers", api::ToJson(entry.containers)}}}}, "overrides");
  }
  return fields;
}

void RenderUsersAndNames(const Deciders& deciders, const view::ConfiguredDaemonSet& set,
                         const nodes::v1::PlaceNodesResponse& placed, Drafts& drafts) {
  Templates templates(set);
  StringMap specs(placed.further_user_specs().begin(), placed.further_user_specs().end());
  if (!placed.user_spec().empty()) specs[""] = placed.user_spec();
  std::map<std::string, Tree> users;
  std::set<std::string> with_username;
  for (const auto& [alias, spec] : specs) {
    const Json unrendered = ParseJson(spec).value_or(Json());
    if (!api::Parse<api::amqp_user::Spec>(unrendered).user.empty()) with_username.insert(alias);
    users.emplace(alias, Tree(unrendered, FieldOfUser(alias), templates));
  }
  const auto names = TemplatedNames(set);
  for (const auto& [reference, field] : names) templates.Add(field, reference.name);

  const auto context = [&](const Draft& draft) {
    return absl::StrCat(R"({"node":{"name":)", DumpJson(draft.children->node), R"(},"values":)",
                        placed.user_values(), "}");
  };
  const auto use = [&](Draft& draft, const naming::v1::Rendering& rendering) -> absl::Status {
    Outputs outputs = rendering.outputs().begin();
    for (const auto& [alias, tree] : users) {
      auto spec = api::Parse<api::amqp_user::Spec>(tree.Rendered(outputs));
      // An empty name would be taken for none, which means the default.
      if (with_username.contains(alias) && spec.user.empty()) {
        return RenderFailed(FieldOfUser(alias) + "/user renders as an empty name");
      }
      draft.successor->users[alias] = std::move(spec);
    }
    for (const auto& [reference, field] : names) {
      RETURN_IF_ERROR(CheckName(field, draft.successor->names[reference] = *outputs++));
    }
    return absl::OkStatus();
  };
  templates.Render(deciders, drafts, context, use);
}

void RenderResources(const Deciders& deciders, const view::ConfiguredDaemonSet& set,
                     const nodes::v1::PlaceNodesResponse& placed, Drafts& drafts) {
  Templates templates(set);
  std::vector<Tree> resources;
  for (const Json& resource : set.spec.node_resources) {
    const std::string field = absl::StrCat("nodeResources[", resources.size(), "]");
    resources.emplace_back(resource, field, templates);
  }
  const auto context = [&](const Draft& draft) {
    const Json node = ParseJson(draft.placement->node()).value_or(Json());
    const Json seen = {{"name", At(node, "name")}, {"addresses", At(node, "addresses")}};
    return absl::StrCat(R"({"node":)", DumpJson(seen), R"(,"values":)", placed.user_values(), "}");
  };
  const auto use = [&](Draft& draft, const naming::v1::Rendering& rendering) -> absl::Status {
    Outputs outputs = rendering.outputs().begin();
    for (int i = 0; const Tree& tree : resources) {
      const Json& resource = draft.successor->resources.emplace_back(tree.Rendered(outputs));
      const std::string field = absl::StrCat("nodeResources[", i++, "]/metadata/name");
      // Kinds differ in the names that they allow, so the API server judges the rest.
      if (StringAt(resource, "metadata", "name").empty()) return CheckName(field, "");
    }
    return absl::OkStatus();
  };
  templates.Render(deciders, drafts, context, use);
}

}  // namespace

void RenderPrerequisites(const Deciders& deciders, const Inputs& inputs,
                         const nodes::v1::PlaceNodesResponse& placed, Drafts& drafts) {
  RenderUsersAndNames(deciders, *inputs.set, placed, drafts);
  RenderResources(deciders, *inputs.set, placed, drafts);
}

}  // namespace lockstep::preview
