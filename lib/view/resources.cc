#include "lib/view/resources.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/marks.h"
#include "lib/base/time.h"

namespace lockstep::view {

using api::OrEmpty;

Custom::Custom(const Json& manifest)
    : Marked(manifest),
      CommonStatus(api::Parse<CommonStatus>(At(manifest, "status"))),
      kind(StringAt(manifest, "kind")),
      generation(IntAt(manifest, "metadata", "generation").value_or(0)),
      finalizers(AsStrings(At(manifest, "metadata", "finalizers"))),
      deleted(ParseTimestamp(StringAt(manifest, "metadata", "deletionTimestamp"))),
      ready(FindCondition(conditions, "Ready").status) {}

bool Custom::IsOrphaning() const { return std::ranges::count(finalizers, "orphan") > 0; }

bool Custom::IsAbandoned() const { return deleting && Mark(marks::kAbandon) == "true"; }

std::vector<std::string> AmqpServer::IndexTerms() const {
  std::vector<std::string> terms = Marked::IndexTerms();
  for (const std::string& secret : {spec.management.credentials_secret_ref.name,
                                    OrEmpty(OrEmpty(spec.management.tls).ca_secret_key_ref).name,
                                    OrEmpty(OrEmpty(spec.amqp.tls).ca_secret_key_ref).name}) {
    if (!secret.empty()) terms.push_back(RefersTo(kube::kSecrets, {key.ns, secret}));
  }
  return terms;
}

std::vector<std::string> AmqpUser::IndexTerms() const {
  std::vector<std::string> terms = Marked::IndexTerms();
  for (const kube::Key& server : Servers()) terms.push_back(RefersTo(kube::kAmqpServers, server));
  if (const auto& password = spec.password_secret_key_ref) {
    terms.push_back(RefersTo(kube::kSecrets, {key.ns, password->name}));
  }
  if (!status.username.empty()) terms.push_back(Publishes(status.username));
  return terms;
}

kube::Key AmqpUser::Server() const {
  const api::amqp_user::ServerRef& server = spec.server_ref;
  return {server.namespace_.empty() ? key.ns : server.namespace_, server.name};
}

kube::Key AmqpUser::ServerNamed(std::string_view name) const {
  if (name.empty()) return Server();
  const std::pair<std::string, std::string> parts = absl::StrSplit(name, absl::MaxSplits('/', 1));
  return {parts.first, parts.second};
}

std::vector<kube::Key> AmqpUser::Servers() const {
  std::vector<kube::Key> servers = {Server()};
  const auto add = [&](std::string_view name) {
    if (name.empty()) return;
    kube::Key server = ServerNamed(name);
    if (std::ranges::count(servers, server) == 0) servers.push_back(std::move(server));
  };
  add(status.moving_from);
  for (const api::amqp_user::Retiring& entry : status.retiring) add(entry.server);
  return servers;
}

const api::amqp_user::Retiring& AmqpUser::RetiringEntry(const kube::Key& server,
                                                        std::string_view username) const {
  static const api::amqp_user::Retiring none;
  const auto found = std::ranges::find_if(status.retiring, [&](const auto& entry) {
    return entry.username == username && ServerNamed(entry.server) == server;
  });
  return found == status.retiring.end() ? none : *found;
}

ConfiguredDaemonSet::ConfiguredDaemonSet(const Json& manifest)
    : Typed(manifest),
      spec_json(At(manifest, "spec")),
      pod_labels(AsStringMap(At(spec.template_, "metadata", "labels"))) {
  pod_labels[marks::kSet] = key.name;
  const auto selector = manifest::SelectorFrom(ToJson(OrEmpty(spec.take_over).selector));
  if (selector.ok() && FirstUnmet(*selector, StringMap()) != nullptr) take_over = *selector;
}

std::string SetsIn(std::string_view ns) { return absl::StrCat("all ", ns); }

std::string SetsTakingOverIn(std::string_view ns) { return absl::StrCat("takeOver ", ns); }

std::string SetsWithTemplatedNamesIn(std::string_view ns) { return absl::StrCat("names ", ns); }

std::vector<std::string> ConfiguredDaemonSet::IndexTerms() const {
  std::vector<std::string> terms = Marked::IndexTerms();
  terms.push_back(SetsIn(key.ns));
  if (take_over) terms.push_back(SetsTakingOverIn(key.ns));
  for (const auto& user : spec.amqp_users) {
    if (!user.name.empty()) terms.push_back(RefersTo(kube::kAmqpUsers, {key.ns, user.name}));
  }
  // These are its valuesFrom, and what its pods need, for which a node may be waiting.
  for (const manifest::Reference& reference :
       manifest::References({{"apiVersion", marks::kApiVersion}, {"spec", spec_json}})) {
    terms.push_back(manifest::IsTemplate(reference.name) ? SetsWithTemplatedNamesIn(key.ns)
                                                         : RefersTo(reference, key.ns));
  }
  return terms;
}

std::vector<std::string> ManifestSet::IndexTerms() const {
  std::vector<std::string> terms = Marked::IndexTerms();
  for (const auto& user : spec.amqp_users) {
    terms.push_back(RefersTo(kube::kAmqpUsers, {key.ns, user.name}));
  }
  return terms;
}

Json ReferenceTo(const Custom& object) {
  return {{"apiVersion", marks::kApiVersion},
          {"kind", object.kind},
          {"name", object.key.name},
          {"uid", object.uid}};
}

Json ControllerReference(const Custom& owner) {
  Json reference = ReferenceTo(owner);
  reference["controller"] = true;
  return reference;
}

bool NeedsReconcile(const Custom* before, const Custom* after) {
  return before == nullptr || after == nullptr || before->generation != after->generation ||
         before->deleting != after->deleting || before->marks != after->marks ||
         before->HasFinalizer() != after->HasFinalizer();
}

}  // namespace lockstep::view
