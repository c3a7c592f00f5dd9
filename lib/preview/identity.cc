#include "lib/preview/identity.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"

namespace lockstep::preview {
namespace {

void DescribeRights(const api::amqp_user::Spec& spec, amqp::v1::Rights& rights) {
  for (const api::amqp_user::Vhost& entry : spec.vhosts) {
    amqp::v1::Vhost& vhost = *rights.add_vhosts();
    vhost.set_name(entry.name);
    if (const auto& given = entry.permissions) {
      vhost.mutable_permissions()->set_configure(given->configure);
      vhost.mutable_permissions()->set_write(given->write);
      vhost.mutable_permissions()->set_read(given->read);
    }
    for (const api::amqp_user::TopicPermission& given : entry.topic_permissions) {
      amqp::v1::TopicPermissions& topic = *vhost.add_topic_permissions();
      topic.set_exchange(given.exchange);
      topic.set_write(given.write);
      topic.set_read(given.read);
    }
  }
  rights.mutable_tags()->Assign(spec.tags.begin(), spec.tags.end());
  const api::amqp_user::Limits& limits = api::OrEmpty(spec.limits);
  if (limits.connections) rights.set_max_connections(static_cast<int32_t>(*limits.connections));
  if (limits.channels) rights.set_max_channels(static_cast<int32_t>(*limits.channels));
}

absl::StatusOr<google::protobuf::Duration> RotationTime(const std::string& text,
                                                        const char* field) {
  const absl::StatusOr<absl::Duration> duration = ParseDuration(text, absl::ZeroDuration());
  if (duration.ok()) return rpc::ToProto(*duration);
  return WithReason(WithContext(duration.status(), absl::StrCat("spec.rotation.", field)),
                    "InvalidRotation");
}

}  // namespace

int SerialOf(const view::Config& credential) {
  int serial = 0;
  return absl::SimpleAtoi(credential.Mark(kSerial), &serial) ? serial : 0;
}

std::string_view ServerMark(const view::Config& credential) { return credential.Mark(kServer); }

void DescribeCredential(const view::Config& secret, amqp::v1::Credential& credential) {
  credential.set_secret_name(secret.key.name);
  credential.set_serial(SerialOf(secret));
  const StringMap data = secret.credential.Unpack();
  credential.mutable_data()->insert(data.begin(), data.end());
  *credential.mutable_issued_at() =
      rpc::ToProto(ParseTimestamp(secret.Mark(kIssuedAt)).value_or(secret.created));
  *credential.mutable_create_time() = rpc::ToProto(secret.created);
  credential.set_issued_for(secret.Mark(kIssuedFor));
  credential.set_rotated_for(secret.Mark(kRotatedFor));
  credential.set_rights(secret.Mark(kRights));
  for (const std::string_view source :
       absl::StrSplit(secret.Mark(kPasswordSource), ',', absl::SkipEmpty())) {
    credential.add_password_sources(source);
  }
  credential.set_system_trust(secret.Mark(kSystemTrust) == "true");
}

amqp::v1::Identity::Fate FateOf(const view::AmqpUser& user) {
  if (user.IsRevoked()) return amqp::v1::Identity::FATE_REVOKED;
  if (!user.deleting) return amqp::v1::Identity::FATE_UNSPECIFIED;
  return user.IsRetained() ? amqp::v1::Identity::FATE_RETAINED : amqp::v1::Identity::FATE_DELETED;
}

void DescribeSpec(const view::AmqpUser& user, amqp::v1::Identity& identity) {
  const api::amqp_user::Spec& spec = user.spec;
  identity.set_namespace_(user.key.ns);
  identity.set_name(user.key.name);
  identity.set_uid(user.uid);
  identity.set_fate(FateOf(user));
  identity.set_user(spec.user.empty() ? absl::StrCat(user.key.ns, ".", user.key.name) : spec.user);
  DescribeRights(spec, *identity.mutable_rights());
  identity.set_adopt(spec.adopt.value_or(false));
  identity.set_rotate(user.Mark(marks::kRotate));
}

absl::Status DescribeRotation(const api::amqp_user::Spec& spec, amqp::v1::Identity& identity) {
  const api::amqp_user::Rotation& rotation = api::OrEmpty(spec.rotation);
  if (!rotation.every.empty()) {
    ASSIGN_OR_RETURN(*identity.mutable_rotate_every(), RotationTime(rotation.every, "every"));
  }
  if (!rotation.deadline.empty()) {
    ASSIGN_OR_RETURN(*identity.mutable_retire_deadline(),
                     RotationTime(rotation.deadline, "deadline"));
  }
  return absl::OkStatus();
}

std::string PasswordKey(const api::amqp_user::Spec& spec) {
  const std::string& key = api::OrEmpty(spec.password_secret_key_ref).key;
  return key.empty() ? "password" : key;
}

amqp::v1::Policy PolicyOf(const view::AmqpServer& server) {
  const api::amqp_server::Allow& allow = api::OrEmpty(server.spec.allow);
  amqp::v1::Policy policy;
  policy.set_home_namespace(server.key.ns);
  policy.mutable_namespaces()->Assign(allow.namespaces.begin(), allow.namespaces.end());
  policy.mutable_vhosts()->Assign(allow.vhosts.begin(), allow.vhosts.end());
  policy.mutable_tags()->Assign(allow.tags.begin(), allow.tags.end());
  policy.mutable_adopt()->Assign(allow.adopt.begin(), allow.adopt.end());
  return policy;
}

}  // namespace lockstep::preview
