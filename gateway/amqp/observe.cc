#include "gateway/amqp/observe.h"

#include "absl/strings/str_cat.h"
#include "gateway/amqp/holders.h"
#include "lib/base/marks.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"
#include "lib/view/conditions.h"

namespace lockstep::gateway::identities {
namespace {

void DescribeRights(const Json& spec, v1::Rights& rights) {
  for (const Json& entry : At(spec, "vhosts")) {
    v1::Vhost& vhost = *rights.add_vhosts();
    vhost.set_name(StringAt(entry, "name"));
    if (const Json& given = At(entry, "permissions"); !given.is_null()) {
      vhost.mutable_permissions()->set_configure(StringAt(given, "configure"));
      vhost.mutable_permissions()->set_write(StringAt(given, "write"));
      vhost.mutable_permissions()->set_read(StringAt(given, "read"));
    }
    for (const Json& given : At(entry, "topicPermissions")) {
      v1::TopicPermissions& topic = *vhost.add_topic_permissions();
      topic.set_exchange(StringAt(given, "exchange"));
      topic.set_write(StringAt(given, "write"));
      topic.set_read(StringAt(given, "read"));
    }
  }
  for (const Json& tag : At(spec, "tags")) rights.add_tags(AsString(tag));
  if (const auto limit = IntAt(spec, "limits", "connections")) {
    rights.set_max_connections(static_cast<int32_t>(*limit));
  }
  if (const auto limit = IntAt(spec, "limits", "channels")) {
    rights.set_max_channels(static_cast<int32_t>(*limit));
  }
}

void DescribeProgress(const view::Custom& user, v1::Progress& progress) {
  const Json& status = user.status;
  progress.set_secret_name(StringAt(status, "secretName"));
  progress.set_username(StringAt(status, "username"));
  progress.set_proven(user.ready);
  progress.set_last_serial(static_cast<int32_t>(IntAt(status, "lastSerial").value_or(0)));
  for (const Json& entry : At(status, "retiring")) {
    v1::Progress::Retiring& retiring = *progress.add_retiring();
    retiring.set_username(StringAt(entry, "username"));
    for (const Json& name : At(entry, "secretNames")) retiring.add_secret_names(AsString(name));
    const Holders holders = AsStrings(At(entry, "heldBy"));
    // Workloads are listed first.
    retiring.set_only_connected(!holders.empty() && holders.front().starts_with(kConnection));
    if (const auto since = ParseTimestamp(StringAt(entry, "since"))) {
      *retiring.mutable_since() = rpc::ToProto(*since);
    }
  }
}

v1::Identity::Fate FateOf(const view::Custom& user) {
  if (BoolAt(user.spec, "revoked") == true) return v1::Identity::FATE_REVOKED;
  if (!user.deleting) return v1::Identity::FATE_UNSPECIFIED;
  return IsRetained(user) ? v1::Identity::FATE_RETAINED : v1::Identity::FATE_DELETED;
}

absl::StatusOr<google::protobuf::Duration> RotationTime(const Json& spec, const char* field) {
  const absl::StatusOr<absl::Duration> duration =
      ParseDuration(StringAt(spec, "rotation", field), absl::ZeroDuration());
  if (duration.ok()) return rpc::ToProto(*duration);
  return WithReason(WithContext(duration.status(), absl::StrCat("spec.rotation.", field)),
                    "InvalidRotation");
}

absl::Status AddInputs(Runtime& runtime, const view::Custom& user, v1::Identity& identity) {
  const Json& spec = user.spec;
  if (!StringAt(spec, "rotation", "every").empty()) {
    ASSIGN_OR_RETURN(*identity.mutable_rotate_every(), RotationTime(spec, "every"));
  }
  if (!StringAt(spec, "rotation", "deadline").empty()) {
    ASSIGN_OR_RETURN(*identity.mutable_retire_deadline(), RotationTime(spec, "deadline"));
  }
  if (identity.fate() != v1::Identity::FATE_UNSPECIFIED) return absl::OkStatus();
  if (const Json& source = At(spec, "passwordSecretKeyRef"); !source.is_null()) {
    const std::string& key = StringAt(source, "key");
    identity.set_password_source(StringAt(source, "name"));
    ASSIGN_OR_RETURN(*identity.mutable_supplied_password(),
                     ReadSecretKey(runtime, {user.key.ns, StringAt(source, "name")},
                                   key.empty() ? "password" : key));
  }
  return CheckCopyName(runtime, user);
}

std::string RivalFor(Runtime& runtime, const view::Custom& user, const std::string& username) {
  for (const auto& other : runtime.amqp_users().Find(view::Publishes(username))) {
    if (other->key != user.key && ServerOf(*other) == ServerOf(user)) return other->key.ToString();
  }
  return "";
}

}  // namespace

void DescribeUser(Runtime& runtime, const view::Custom& user, const OwnSecrets& secrets,
                  v1::Identity& identity) {
  const Json& spec = user.spec;
  identity.set_namespace_(user.key.ns);
  identity.set_name(user.key.name);
  identity.set_uid(user.uid);
  identity.set_fate(FateOf(user));
  identity.set_user(At(spec, "user").is_null() ? absl::StrCat(user.key.ns, ".", user.key.name)
                                               : StringAt(spec, "user"));
  DescribeRights(spec, *identity.mutable_rights());
  identity.set_adopt(BoolAt(spec, "adopt") == true);
  identity.set_rotate(user.Mark(marks::kRotate));
  if (const absl::Status status = AddInputs(runtime, user, identity); !status.ok()) {
    *identity.mutable_input_error() = rpc::ToProto(status);
  }
  for (const SecretPtr& secret : secrets.credentials) {
    DescribeCredential(*secret, *identity.add_credentials());
  }
  for (const SecretPtr& secret : secrets.copies) identity.add_copies(secret->key.name);
  identity.set_wanted_copy(StringAt(spec, "copyToSecret"));
  DescribeProgress(user, *identity.mutable_progress());
  if (identity.progress().username() != identity.user()) {
    identity.set_claimed_by(RivalFor(runtime, user, identity.user()));
  }
}

bool IsUpToDate(const view::Custom& user) {
  return user.ready && IntAt(user.status, "observedGeneration") == user.generation;
}

bool IsRetained(const view::Custom& user) {
  return StringAt(user.spec, "deletionPolicy") == "Retain";
}

}  // namespace lockstep::gateway::identities
