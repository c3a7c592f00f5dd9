#include "gateway/amqp/target.h"

#include "absl/strings/str_cat.h"
#include "gateway/core/config_data.h"
#include "lib/base/text.h"
#include "lib/base/time.h"

namespace lockstep::gateway::identities {
namespace {

absl::Status InvalidSpec(std::string_view message) {
  return WithReason(absl::InvalidArgumentError(message), "InvalidSpec");
}

absl::StatusOr<std::string> ReadText(Runtime& runtime, const kube::Key& secret,
                                     const std::string& key) {
  ASSIGN_OR_RETURN(std::string text, ReadSecretKey(runtime, secret, key));
  if (text.empty() || !IsUtf8(text)) {
    return InvalidSpec(
        absl::StrCat("key ", key, " of Secret ", secret.ToString(), " is empty or not text"));
  }
  return text;
}

absl::StatusOr<v1::Trust> ResolveTrust(Runtime& runtime, const std::string& ns, const Json& tls) {
  v1::Trust trust;
  trust.set_server_name(StringAt(tls, "serverName"));
  if (const Json& ca = At(tls, "caSecretKeyRef"); !ca.is_null()) {
    ASSIGN_OR_RETURN(*trust.mutable_ca_pem(),
                     ReadText(runtime, {ns, StringAt(ca, "name")}, StringAt(ca, "key")));
  }
  return trust;
}

absl::StatusOr<v1::Broker> ResolveBroker(Runtime& runtime, const Custom& server) {
  const std::string& ns = server.key.ns;
  const Json& spec = server.spec;
  v1::Broker broker;

  v1::Management& management = *broker.mutable_management();
  management.set_url(StringAt(spec, "management", "url"));
  const kube::Key account{ns, StringAt(spec, "management", "credentialsSecretRef", "name")};
  ASSIGN_OR_RETURN(*management.mutable_username(), ReadText(runtime, account, "username"));
  ASSIGN_OR_RETURN(*management.mutable_password(), ReadText(runtime, account, "password"));
  ASSIGN_OR_RETURN(*management.mutable_trust(),
                   ResolveTrust(runtime, ns, At(spec, "management", "tls")));

  v1::Listeners& listeners = *broker.mutable_amqp();
  for (const Json& host : At(spec, "amqp", "hosts")) listeners.add_hosts(AsString(host));
  listeners.set_skip_login_proof(BoolAt(spec, "verifyLogin") == false);
  listeners.set_tls(BoolAt(spec, "amqp", "tls", "enabled") == true);
  if (listeners.tls()) {
    ASSIGN_OR_RETURN(*listeners.mutable_trust(),
                     ResolveTrust(runtime, ns, At(spec, "amqp", "tls")));
  }
  return broker;
}

v1::Policy PolicyOf(const Custom& server) {
  const Json& allow = At(server.spec, "allow");
  v1::Policy policy;
  policy.set_home_namespace(server.key.ns);
  for (const Json& item : At(allow, "namespaces")) policy.add_namespaces(AsString(item));
  for (const Json& item : At(allow, "vhosts")) policy.add_vhosts(AsString(item));
  for (const Json& item : At(allow, "tags")) policy.add_tags(AsString(item));
  for (const Json& item : At(allow, "adopt")) policy.add_adopt(AsString(item));
  return policy;
}

}  // namespace

absl::StatusOr<Target> ResolveTarget(Runtime& runtime, const Custom& server,
                                     const std::string& owner_id) {
  Target target;
  target.check_interval =
      ParseDuration(StringAt(server.spec, "checkInterval"), kDefaultCheckInterval)
          .value_or(absl::ZeroDuration());
  if (target.check_interval < absl::Seconds(1)) {
    return InvalidSpec("spec.checkInterval must be a duration of at least 1s");
  }
  ASSIGN_OR_RETURN(*target.request.mutable_broker(), ResolveBroker(runtime, server));
  *target.request.mutable_policy() = PolicyOf(server);
  target.request.set_installation(owner_id);
  return target;
}

absl::StatusOr<std::string> ReadSecretKey(Runtime& runtime, const kube::Key& secret,
                                          const std::string& key) {
  ASSIGN_OR_RETURN(const auto data, ReadData(runtime, kube::kSecrets, secret));
  if (const auto entry = data->find(key); entry != data->end()) return entry->second;
  return WithReason(
      absl::NotFoundError(absl::StrCat("Secret ", secret.ToString(), " has no key ", key)),
      "SecretKeyNotFound");
}

kube::Key ServerOf(const Custom& user) {
  const std::string& ns = StringAt(user.spec, "serverRef", "namespace");
  return {ns.empty() ? user.key.ns : ns, StringAt(user.spec, "serverRef", "name")};
}

}  // namespace lockstep::gateway::identities
