#include "services/nodes/layers.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/crypto.h"
#include "lib/base/status.h"

namespace lockstep::nodes {
namespace {

// The item of a list with this name, or null. `List` is Json or const Json.
template <typename List>
List* Named(List& list, const std::string& name) {
  for (List& item : list) {
    if (StringAt(item, "name") == name) return &item;
  }
  return nullptr;
}

template <typename Spec>
Spec* FindContainer(Spec& pod_spec, const std::string& name) {
  for (const char* field : {"containers", "initContainers"}) {
    const auto list = pod_spec.find(field);
    if (list == pod_spec.end()) continue;
    if (Spec* container = Named(*list, name)) return container;
  }
  return nullptr;
}

void Override(Json& container, const set_api::Container& change) {
  if (!change.image.empty()) container["image"] = change.image;
  if (!change.resources.is_null()) container["resources"].merge_patch(change.resources);
  for (const Json& variable : change.env) {
    if (Json* existing = Named(container["env"], StringAt(variable, "name"))) {
      *existing = variable;
    } else {
      container["env"].push_back(variable);
    }
  }
}

void AddLeaves(const Json& value, std::vector<std::string>& path,
               std::vector<std::vector<std::string>>& leaves) {
  if (!value.is_object() || (value.empty() && !path.empty())) return leaves.push_back(path);
  for (const auto& [key, member] : value.items()) {
    path.push_back(key);
    AddLeaves(member, path, leaves);
    path.pop_back();
  }
}

const Json& ValueAt(const Json& values, const std::vector<std::string>& path) {
  const Json* value = &values;
  for (const std::string& key : path) value = &At(*value, key);
  return *value;
}

}  // namespace

absl::StatusOr<Layers> Layers::Of(const set_api::Spec& spec, const v1::PlaceNodesRequest& request) {
  Layers result;
  result.layers_.push_back({.name = "values", .values = spec.values});
  for (int i = 0; const v1::ValueSource& source : request.sources()) {
    result.layers_.push_back(SourceLayer(spec, source, i++));
  }
  for (const auto& [node, own] : request.node_sources()) {
    for (int i = request.sources_size(); const v1::ValueSource& source : own.sources()) {
      result.layers_.emplace_back(SourceLayer(spec, source, i++)).node_names = {node};
    }
  }
  for (int i = 0; const set_api::Override& entry : spec.overrides) {
    const std::string name = absl::StrCat("overrides[", i++, "]");
    ASSIGN_OR_RETURN(result.layers_.emplace_back(),
                     ParseOverride(entry, At(spec.template_, "spec")), WithContext(_, name));
    result.layers_.back().name = name;
  }
  std::erase_if(result.layers_, [](const Layer& layer) {
    return !layer.values.is_object() && layer.containers.empty();
  });
  return result;
}

// `position` names a source that the spec does not list.
Layers::Layer Layers::SourceLayer(const set_api::Spec& spec, const v1::ValueSource& source,
                                  int position) {
  const auto entry = std::ranges::find(spec.values_from, source.name(), &set_api::ValuesFrom::name);
  const bool is_listed = entry != spec.values_from.end();
  return {.name = absl::StrCat("valuesFrom[",
                               is_listed ? entry - spec.values_from.begin() : position, "]"),
          .values = {{source.name(), StringMap(source.data().begin(), source.data().end())}},
          .secret = source.secret()};
}

absl::StatusOr<Layers::Layer> Layers::ParseOverride(const set_api::Override& entry,
                                                    const Json& pod_spec) {
  Layer layer{.values = entry.values.is_object() ? entry.values : Json::object(),
              .node_names = {entry.node_names.begin(), entry.node_names.end()},
              .containers = entry.containers};
  layer.digest = ShortHash(DumpJson(layer.values) + DumpJson(api::ToJson(layer.containers)));
  ASSIGN_OR_RETURN(layer.selector, manifest::SelectorFrom(api::ToJson(entry.selector)));
  if (layer.selector.empty() && layer.node_names.empty()) {
    return absl::InvalidArgumentError("it needs a selector or nodeNames that is not empty");
  }
  for (const set_api::Container& change : layer.containers) {
    if (FindContainer(pod_spec, change.name) == nullptr) {
      return absl::InvalidArgumentError(
          absl::StrCat("the template has no container named \"", change.name, "\""));
    }
  }
  return layer;
}

bool Layers::Layer::AppliesTo(const v1::Node& node) const {
  return (node_names.empty() || node_names.contains(node.name())) &&
         FirstUnmet(selector, node.labels()) == nullptr;
}

Json Layers::SharedValues() const {
  Json values = Json::object();
  for (const Layer& layer : layers_) {
    if (!layer.secret && layer.selector.empty() && layer.node_names.empty()) {
      values.merge_patch(layer.values);
    }
  }
  return values;
}

Json Layers::ValuesFor(const v1::Node& node, Secrets secrets) const {
  Json values = Json::object();
  for (const Layer& layer : layers_) {
    if ((!layer.secret || secrets == Secrets::kIncluded) && layer.AppliesTo(node)) {
      values.merge_patch(layer.values);
    }
  }
  return values;
}

std::vector<v1::ValueOrigin> Layers::OriginsFor(const v1::Node& node) const {
  std::vector<std::string> root;
  std::vector<std::vector<std::string>> leaves;
  const Json values = ValuesFor(node, Secrets::kIncluded);
  AddLeaves(values, root, leaves);
  std::vector<v1::ValueOrigin> origins;
  for (const std::vector<std::string>& path : leaves) {
    v1::ValueOrigin& origin = origins.emplace_back();
    origin.set_path(absl::StrJoin(path, "."));
    origin.set_value(DumpJson(ValueAt(values, path)));
    for (const Layer& layer : layers_) {
      if (layer.AppliesTo(node) && !ValueAt(layer.values, path).is_null()) {
        origin.set_layer(layer.name);
      }
    }
  }
  return origins;
}

StringMap Layers::OverridesFor(const v1::Node& node) const {
  StringMap digests;
  for (const Layer& layer : layers_) {
    if (!layer.digest.empty() && layer.AppliesTo(node)) digests[layer.name] = layer.digest;
  }
  return digests;
}

void Layers::OverrideContainers(const v1::Node& node, Json& pod_spec) const {
  for (const Layer& layer : layers_) {
    if (!layer.AppliesTo(node)) continue;
    for (const set_api::Container& change : layer.containers) {
      Override(*FindContainer(pod_spec, change.name), change);
    }
  }
}

}  // namespace lockstep::nodes
