#include "cli/plan/set_view.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/marks.h"
#include "lib/preview/identity.h"
#include "lib/preview/node.h"
#include "lib/preview/observe.h"
#include "lib/rpc/convert.h"
#include "services/amqp/plan.h"

namespace lockstep::cli {
namespace {

const Json kAbsent;

// A manifest may give a Secret's values as text.
preview::Source SourceIn(const Json& object) {
  StringMap data = *view::DecodeData(object);
  for (auto& [key, value] : AsStringMap(At(object, "stringData"))) data[key] = std::move(value);
  return preview::SourceOf(view::Marked(object),
                           std::make_shared<const StringMap>(std::move(data)));
}

Json ManifestOf(const kube::Resource& resource, const kube::Key& key, Json spec) {
  return {{"apiVersion", resource.api_version},
          {"kind", resource.kind},
          {"metadata", {{"namespace", key.ns}, {"name", key.name}}},
          {"spec", std::move(spec)}};
}

Json PlaceholderUser(const kube::Key& key) {
  api::amqp_user::Spec spec;
  spec.server_ref.name = "placeholder";
  return ManifestOf(kube::kAmqpUsers, key, ToJson(spec));
}

Json PlaceholderServer(const kube::Key& key) {
  api::amqp_server::Spec spec;
  spec.amqp.hosts.emplace_back("rabbitmq.invalid:5672");
  api::amqp_server::Allow& allow = spec.allow.emplace();
  for (auto* list : {&allow.namespaces, &allow.vhosts, &allow.tags}) list->emplace_back("*");
  return ManifestOf(kube::kAmqpServers, key, ToJson(spec));
}

// Whether this is a cert-manager Certificate whose Secret has that name and only the usual keys.
bool IssuesPlainTlsSecret(const Json& resource, const std::string& secret) {
  const Json& spec = At(resource, "spec");
  return StringAt(resource, "kind") == "Certificate" && StringAt(spec, "secretName") == secret &&
         !spec.contains("keystores") && !spec.contains("additionalOutputFormats");
}

// Adds the credentials that `live` has. A pod is taken to hold the published one.
void DescribeHistory(const preview::Caches& caches, const view::AmqpUser& live,
                     const kube::Key& server, amqp::v1::Identity& identity) {
  for (const auto& secret : caches.secrets.Find(view::OwnedBy(kube::kAmqpUsers, live.key))) {
    if (!secret->Mark(marks::kCopyOf).empty()) continue;
    const std::string_view mark = preview::ServerMark(*secret);
    if ((mark.empty() ? live.PublishedOn() : live.ServerNamed(mark)) == server) {
      preview::DescribeCredential(*secret, *identity.add_credentials());
      continue;
    }
    amqp::v1::Move::UserElsewhere& old = *identity.mutable_move()->add_users_elsewhere();
    old.set_username(secret->credential.Get("username"));
    old.set_last_serial(preview::SerialOf(*secret));
    old.set_published(secret->key.name == live.status.secret_name);
  }
  amqp::v1::Progress& progress = *identity.mutable_progress();
  progress.set_last_serial(static_cast<int32_t>(live.status.last_serial.value_or(0)));
  progress.set_held(true);
  if (live.PublishedOn() != server) return;
  progress.set_username(live.status.username);
  progress.set_secret_name(live.status.secret_name);
}

}  // namespace

NodeInfo::NodeInfo(const Json& manifest)
    : allocatable(AsStringMap(At(manifest, "status", "allocatable"))) {
  nodes::v1::Node trimmed = preview::TrimNode(manifest);
  // Without one, a Node that is yet to be created would count as gone.
  if (trimmed.uid().empty()) trimmed.set_uid("new");
  node = std::make_shared<const nodes::v1::Node>(std::move(trimmed));
}

NodeInfos WithNodesOf(const Overlay& overlay, NodeInfos infos) {
  for (const auto& [key, entry] : overlay.Of(kube::kNodes)) {
    if (!entry.changed) continue;
    infos.erase(key.name);
    if (!entry.object.is_null()) infos.emplace(key.name, entry.object);
  }
  return infos;
}

SetView::SetView(const Snapshot& snapshot, const Overlay& overlay, const NodeInfos& nodes,
                 std::shared_ptr<const view::ConfiguredDaemonSet> set, const preview::State& state,
                 Reach reach)
    : snapshot_(snapshot),
      overlay_(overlay),
      nodes_(nodes),
      set_(std::move(set)),
      offline_(reach == Reach::kOffline),
      deciders_(LocalDeciders([this](const std::string& name) {
        const NodeInfo* info = FindNode(name);
        return info == nullptr ? nullptr : info->node;
      })) {
  const absl::Status users = PredictSharedUsers();
  inputs_ = ReadInputs(*this, state);
  if (!users.ok()) inputs_.source_error = users;
}

const NodeInfo* SetView::FindNode(const std::string& node) const {
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? nullptr : &found->second;
}

absl::Status SetView::PredictSharedUsers() {
  const std::string& ns = set_->key.ns;
  const std::vector<std::string> terms = set_->IndexTerms();
  std::set<kube::Key> keys;
  const auto add_if_copy_is_read = [&](const kube::Key& user, const std::string& copy) {
    if (user.ns != ns || copy.empty()) return;
    if (std::ranges::count(terms, view::RefersTo(kube::kSecrets, {ns, copy})) > 0)
      keys.insert(user);
  };
  for (const auto& user : snapshot_.caches().amqp_users.All()) {
    add_if_copy_is_read(user->key, user->spec.copy_to_secret);
  }
  for (const auto& [key, entry] : overlay_.Of(kube::kAmqpUsers)) {
    add_if_copy_is_read(key, view::AmqpUser(entry.object).spec.copy_to_secret);
  }
  for (const auto& entry : set_->spec.amqp_users) {
    if (!entry.name.empty()) keys.insert({ns, entry.name});
  }
  absl::Status status;
  for (const kube::Key& key : keys) {
    status.Update(WithContext(PredictSharedUser(key), "AMQPUser " + key.name));
  }
  return status;
}

absl::Status SetView::PredictSharedUser(const kube::Key& key) {
  ASSIGN_OR_RETURN(const Json* found, Find(kube::kAmqpUsers, key));
  if (found->is_null() && !offline_) return absl::OkStatus();
  Json manifest = found->is_null() ? PlaceholderUser(key) : *found;
  const view::AmqpUser user(manifest);
  ASSIGN_OR_RETURN(const bool is_touched, Touches(user));
  if ((is_touched || offline_) && !user.IsRevoked() && !user.deleting) {
    const auto live = snapshot_.caches().amqp_users.Get(key);
    ASSIGN_OR_RETURN(Credential credential, CredentialOf(user, live.get(), /*rotate=*/false));
    api::amqp_user::Status status = user.status;
    status.secret_name = credential.secret_name;
    status.username = credential.data["username"];
    manifest["status"] = ToJson(status);
    const preview::Source source{std::make_shared<const StringMap>(std::move(credential.data)),
                                 {{key.name, status.username}}};
    const absl::MutexLock lock(mu_);
    sources_[{kube::kSecrets.kind, {key.ns, credential.secret_name}}] = source;
    sources_[{kube::kSecrets.kind, {key.ns, user.spec.copy_to_secret}}] = source;
  }
  shared_users_.Add(std::move(manifest));
  return absl::OkStatus();
}

preview::Inputs SetView::ReadInputs(const preview::Sources& reader,
                                    const preview::State& state) const {
  const preview::Caches& live = snapshot_.caches();
  return preview::ReadInputs({live.pods, live.secrets, live.config_maps, shared_users_,
                              live.manifest_sets, live.jobs, live.daemon_sets, live.stateful_sets},
                             reader, set_, state);
}

absl::StatusOr<bool> SetView::Touches(const view::AmqpUser& user) const {
  const kube::Key password{user.key.ns, api::OrEmpty(user.spec.password_secret_key_ref).name};
  if (overlay_.Changes(kube::kAmqpUsers, user.key) ||
      overlay_.Changes(kube::kAmqpServers, user.Server()) ||
      overlay_.Changes(kube::kSecrets, password)) {
    return true;
  }
  if (!overlay_.ChangesAny(kube::kSecrets)) return false;
  const auto server = ServerOf(user);
  if (absl::IsNotFound(server.status())) return false;
  RETURN_IF_ERROR(server.status());
  const auto& authority = api::OrEmpty((*server)->spec.amqp.tls).ca_secret_key_ref;
  return authority && overlay_.Changes(kube::kSecrets, {user.Server().ns, authority->name});
}

absl::StatusOr<std::shared_ptr<const view::AmqpServer>> SetView::ServerOf(
    const view::AmqpUser& user) const {
  const kube::Key key = user.Server();
  ASSIGN_OR_RETURN(const Json* found, Find(kube::kAmqpServers, key));
  if (found->is_null() && !offline_) return preview::SourceNotFound(kube::kAmqpServers, key);
  const absl::MutexLock lock(mu_);
  std::shared_ptr<const view::AmqpServer>& server = servers_[key];
  if (server == nullptr) {
    server = std::make_shared<view::AmqpServer>(found->is_null() ? PlaceholderServer(key) : *found);
  }
  return server;
}

absl::StatusOr<std::string> SetView::ReadKey(const kube::Key& secret,
                                             const std::string& key) const {
  const absl::StatusOr<preview::Source> source = Read("", kube::kSecrets, secret);
  if (!source.ok() && offline_) return "placeholder";
  RETURN_IF_ERROR(source.status());
  if (source->data->contains(key)) return source->data->at(key);
  return absl::NotFoundError(absl::StrCat("Secret ", secret.ToString(), " has no key ", key));
}

std::string SetView::RivalFor(const view::AmqpUser& user, const std::string& username) const {
  for (const auto& other : snapshot_.caches().amqp_users.Find(view::Publishes(username))) {
    if (other->PublishedOn() == user.Server()) return other->key.ToString();
  }
  const absl::MutexLock lock(mu_);
  return claims_.try_emplace({user.Server(), username}, user.key.ToString()).first->second;
}

absl::StatusOr<Credential> SetView::CredentialOf(const view::AmqpUser& user,
                                                 const view::AmqpUser* live, bool rotate) const {
  ASSIGN_OR_RETURN(const auto server, ServerOf(user));
  amqp::v1::PlanCredentialsRequest request;
  request.set_installation("plan");
  *request.mutable_policy() = preview::PolicyOf(*server);
  amqp::v1::Listeners& listeners = *request.mutable_broker()->mutable_amqp();
  listeners.mutable_hosts()->Assign(server->spec.amqp.hosts.begin(), server->spec.amqp.hosts.end());
  const api::amqp_server::AmqpTls& tls = api::OrEmpty(server->spec.amqp.tls);
  listeners.set_tls(tls.enabled);
  if (const auto& authority = tls.ca_secret_key_ref; tls.enabled && authority) {
    ASSIGN_OR_RETURN(*listeners.mutable_trust()->mutable_ca_pem(),
                     ReadKey({server->key.ns, authority->name}, authority->key));
  }

  amqp::v1::Identity& identity = *request.add_identities();
  preview::DescribeSpec(user, identity);
  RETURN_IF_ERROR(preview::DescribeRotation(user.spec, identity));
  identity.clear_fate();
  if (user.uid.empty()) identity.set_uid("new/" + user.key.name);
  if (rotate) identity.set_rotate(user.status.rotated_for + "+");
  if (const auto& source = user.spec.password_secret_key_ref) {
    ASSIGN_OR_RETURN(*identity.mutable_supplied_password(),
                     ReadKey({user.key.ns, source->name}, preview::PasswordKey(user.spec)));
  }
  if (live != nullptr) DescribeHistory(snapshot_.caches(), *live, user.Server(), identity);
  identity.set_claimed_by(RivalFor(user, identity.user()));

  // The broker is not asked, so it counts as having no user that is in the way.
  ASSIGN_OR_RETURN(const amqp::v1::PlanCredentialsResponse response,
                   amqp::PlanCredentials(request, /*accounts=*/{}, absl::Now(),
                                         [] { return "PasswordThatIsYetToBeGenerated00"; }));
  const amqp::v1::Plan& plan = response.plans(0);
  RETURN_IF_ERROR(rpc::FromProto(plan.error()));
  // A plan leaves out the data of a credential that is already stored.
  const auto stored = std::ranges::find(identity.credentials(), plan.current().secret_name(),
                                        &amqp::v1::Credential::secret_name);
  const auto& data = (stored == identity.credentials().end() ? plan.current() : *stored).data();
  return Credential{plan.current().secret_name(), {data.begin(), data.end()}};
}

void SetView::MakeResources(const preview::Successor& successor) const {
  const std::string text = DumpJson(successor.resources);
  const absl::MutexLock lock(mu_);
  for (const auto& [reference, name] : successor.names) {
    if (absl::StrContains(text, DumpJson(name))) expected_.insert(name);
    for (const Json& resource : successor.resources) {
      if (reference.kind == kube::kSecrets.kind && IssuesPlainTlsSecret(resource, name)) {
        certificates_.insert(name);
      }
      if (StringAt(resource, "kind") == reference.kind && kube::Key::Of(resource).name == name) {
        sources_[{reference.kind, {set_->key.ns, name}}] = SourceIn(resource);
      }
    }
  }
}

bool SetView::IsExpected(const kube::Key& key) const {
  const absl::MutexLock lock(mu_);
  return expected_.contains(key.name) || overlay_.MayMake(key);
}

absl::StatusOr<const Json*> SetView::Find(const kube::Resource& resource,
                                          const kube::Key& key) const {
  if (const Overlay::Entry* entry = overlay_.Find(resource, key)) return &entry->object;
  if (offline_) return &kAbsent;
  return snapshot_.Find(resource, key);
}

absl::StatusOr<preview::Source> SetView::Read(const std::string& node,
                                              const kube::Resource& resource,
                                              const kube::Key& key) const {
  if (const absl::MutexLock lock(mu_); sources_.contains({resource.kind, key})) {
    return sources_.at({resource.kind, key});
  }
  const Overlay::Entry* entry = overlay_.Find(resource, key);
  if (entry != nullptr && !entry->object.is_null()) {
    const absl::MutexLock lock(mu_);
    return sources_[{resource.kind, key}] = SourceIn(entry->object);
  }
  absl::StatusOr<preview::Source> live = entry == nullptr && !offline_
                                             ? snapshot_.Read(node, resource, key)
                                             : preview::SourceNotFound(resource, key);
  if (!absl::IsNotFound(live.status())) return live;
  if (const absl::MutexLock lock(mu_); certificates_.contains(key.name)) {
    const StringMap data = {{"ca.crt", "new"}, {"tls.crt", "new"}, {"tls.key", "new"}};
    return preview::Source{.data = std::make_shared<const StringMap>(data)};
  }
  if (!offline_) return live;
  return WithReason(absl::NotFoundError(absl::StrCat(resource.kind, " ", key.ToString(),
                                                     " is not in the input; add it with -f")),
                    resource.kind + "NotFound");
}

absl::StatusOr<bool> SetView::Exists(const std::string& node, const kube::Resource& resource,
                                     const kube::Key& key) const {
  if (offline_ || IsExpected(key)) return true;
  if (const absl::MutexLock lock(mu_); sources_.contains({resource.kind, key})) return true;
  if (const Overlay::Entry* entry = overlay_.Find(resource, key)) return !entry->object.is_null();
  return snapshot_.Exists(node, resource, key);
}

absl::StatusOr<bool> SetView::IsNamespaced(const std::string& api_version,
                                           const std::string& kind) const {
  if (offline_) return true;
  const kube::Resource definitions{"apiextensions.k8s.io/v1", "CustomResourceDefinition", ""};
  for (const auto& [key, entry] : overlay_.Of(definitions)) {
    for (const kube::Resource& defined : apply::DefinedBy(entry.object)) {
      if (defined.api_version == api_version && defined.kind == kind) return defined.namespaced;
    }
  }
  return snapshot_.IsNamespaced(api_version, kind);
}

}  // namespace lockstep::cli
