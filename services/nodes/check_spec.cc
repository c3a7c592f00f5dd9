#include "services/nodes/check_spec.h"

#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/manifest/credential.h"
#include "lib/manifest/references.h"
#include "lib/manifest/selector.h"
#include "re2/re2.h"
#include "services/nodes/templates.h"

namespace lockstep::nodes {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Only a template that mentions `node` in a tag can differ from one node to the next.
bool NamesTheNode(std::string_view text) {
  return text.find("node", text.find('{')) != std::string_view::npos;
}

// Other programs' templates, such as a sidecar's in an annotation, are only text to us.
bool UsesOurVariables(std::string_view text) {
  static const LazyRE2 tag = {R"(\{[{%]([^}]*[^\w.$}])?(node|values|amqp)[.\[])"};
  return RE2::PartialMatch(text, *tag);
}

// Such a field would be used as it is written, which nobody means.
absl::Status CheckHasNoTemplate(const Json& value, const std::string& field) {
  if (UsesOurVariables(AsString(value))) {
    return Invalid(field,
                   " takes no template; put the value in a config, or use the downward API. Only "
                   "the names of a pod's Secrets, ConfigMaps and claims take one");
  }
  if (!value.is_structured()) return absl::OkStatus();
  for (const auto& [key, member] : value.items()) {
    RETURN_IF_ERROR(CheckHasNoTemplate(member, value.is_array() ? absl::StrCat(field, "[", key, "]")
                                                                : absl::StrCat(field, ".", key)));
  }
  return absl::OkStatus();
}

// `pod` has a pod's spec under "spec".
Json WithoutTemplatedNames(Json pod) {
  std::map<manifest::Reference, std::string> blanks;
  for (const manifest::Reference& reference : manifest::TemplatedReferences(pod)) {
    blanks[reference] = "";
  }
  manifest::RewriteReferences(pod, blanks);
  return pod;
}

absl::Status CheckPlainFields(const set_api::Spec& spec) {
  RETURN_IF_ERROR(CheckHasNoTemplate(WithoutTemplatedNames(spec.template_), "template"));
  for (int i = 0; const set_api::Override& entry : spec.overrides) {
    const Json pod = {{"spec", {{"containers", api::ToJson(entry.containers)}}}};
    RETURN_IF_ERROR(CheckHasNoTemplate(At(WithoutTemplatedNames(pod), "spec"),
                                       absl::StrCat("overrides[", i++, "]")));
  }
  return CheckHasNoTemplate(api::OrEmpty(spec.drain).job_template, "drain.jobTemplate");
}

absl::Status CheckUsername(const std::optional<set_api::AmqpUser>& spec, std::string_view field) {
  const std::string& user = api::OrEmpty(spec).user;
  if (user.empty() || NamesTheNode(user)) return absl::OkStatus();
  return Invalid(
      field, ".user would be the same on every node; put {{ node.name }} in it, or leave it out");
}

absl::Status CheckUsers(const set_api::Spec& spec) {
  RETURN_IF_ERROR(CheckUsername(spec.amqp_user, "amqpUser"));
  std::set<std::string> aliases;
  for (int i = 0; const set_api::FurtherUser& user : spec.amqp_users) {
    const std::string field = absl::StrCat("amqpUsers[", i++, "]");
    if (user.as.empty() || !aliases.insert(user.as).second) {
      return Invalid(field, ".as must be a name that no other entry has");
    }
    if (manifest::IsCredentialVariable(user.as)) {
      return Invalid(field, ".as is reserved, since a credential has the key ", user.as);
    }
    if (user.spec.has_value() != user.name.empty()) {
      return Invalid(field, " needs either a spec or a name");
    }
    RETURN_IF_ERROR(CheckUsername(user.spec, field + ".spec"));
  }
  return absl::OkStatus();
}

absl::Status CheckNodeResources(const set_api::Spec& spec) {
  if (!spec.node_resources.empty() && spec.service_account_name.empty()) {
    return Invalid("serviceAccountName is required with nodeResources");
  }
  std::set<std::pair<std::string, std::string>> names;
  for (int i = 0; const Json& resource : spec.node_resources) {
    const std::string field = absl::StrCat("nodeResources[", i++, "]");
    for (const char* key : {"apiVersion", "kind"}) {
      if (manifest::IsTemplate(StringAt(resource, key))) {
        return Invalid(field, ".", key, " takes no template");
      }
    }
    const std::string& name = StringAt(resource, "metadata", "name");
    if (!NamesTheNode(name)) {
      return Invalid(field,
                     ".metadata.name would be the same on every node; put {{ node.name }} in it");
    }
    if (!names.emplace(StringAt(resource, "kind"), name).second) {
      return Invalid(field, ".metadata.name is that of an earlier entry");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTakeOver(const set_api::TakeOver& take_over) {
  ASSIGN_OR_RETURN(const manifest::Selector selector,
                   manifest::SelectorFrom(ToJson(take_over.selector)),
                   WithContext(_, "takeOver.selector"));
  const auto names_a_label = [](const manifest::Requirement& requirement) {
    return !requirement.Admits(nullptr);
  };
  if (std::ranges::any_of(selector, names_a_label)) return absl::OkStatus();
  return Invalid(
      "takeOver.selector would match a pod without labels; name a label of the old pods");
}

}  // namespace

absl::Status CheckSpec(const set_api::Spec& spec) {
  RETURN_IF_ERROR(Policy::Of(spec).error);
  RETURN_IF_ERROR(WithContext(CheckPodTemplate(spec.template_), "template"));
  RETURN_IF_ERROR(CheckUsers(spec));
  RETURN_IF_ERROR(CheckNodeResources(spec));
  if (spec.take_over) RETURN_IF_ERROR(CheckTakeOver(*spec.take_over));
  return CheckPlainFields(spec);
}

}  // namespace lockstep::nodes
