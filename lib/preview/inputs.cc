#include "lib/preview/inputs.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "lib/api/patch.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/weight.h"

namespace lockstep::preview {
namespace {

constexpr size_t kLargestBatch = 128;
// A batch's configs are in memory several times over while they pass between the services.
constexpr size_t kBytesPerBatch = size_t{1} << 20;

}  // namespace

nodes::v1::ValueSource ValueSourceOf(const api::configured_daemon_set::ValuesFrom& entry,
                                     const StringMap& data) {
  nodes::v1::ValueSource source;
  source.set_name(entry.name);
  source.set_secret(entry.secret_ref.has_value());
  for (const auto& [key, value] : data) {
    if (IsUtf8(value)) (*source.mutable_data())[key] = value;
  }
  return source;
}

manifest::Reference ReferenceOf(const api::configured_daemon_set::ValuesFrom& entry) {
  if (entry.secret_ref) return {kube::kSecrets.kind, entry.secret_ref->name};
  return {kube::kConfigMaps.kind, api::OrEmpty(entry.config_map_ref).name};
}

Json RevisedPart(const view::ConfiguredDaemonSet& set) {
  view::ConfiguredDaemonSet::Spec revised = set.spec;
  revised.rollout.reset();
  revised.drain.reset();
  revised.removal_limit = nullptr;
  revised.revoked_nodes = revised.held_nodes = {};
  revised.take_over.reset();
  revised.revision_history_limit.reset();
  // What is left keeps the very form in which it was written, since it is hashed.
  Json spec = set.spec_json;
  spec.merge_patch(api::MergePatch(ToJson(set.spec), ToJson(revised)));
  return spec;
}

bool HasCredential(std::string_view text, const StringMap& credential) {
  return std::ranges::any_of(marks::kSecretKeys, [&](const char* key) {
    const auto value = credential.find(key);
    return value != credential.end() && !value->second.empty() &&
           absl::StrContains(text, value->second);
  });
}

absl::StatusOr<State> State::FromData(const StringMap& data) {
  const auto key = data.find("naming-key");
  const auto record = data.find("record");
  State state;
  if (key == data.end() || key->second.size() < 16 ||
      (record != data.end() && !state.record.ParseFromString(record->second))) {
    return WithReason(absl::DataLossError("the set's state Secret is damaged; delete it"),
                      "StateDamaged");
  }
  state.naming_key = Secret(key->second);
  return state;
}

Json State::ToData() const {
  return view::EncodeData(
      {{"naming-key", std::string(naming_key.Reveal())}, {"record", record.SerializeAsString()}});
}

nodes::v1::SetState Inputs::SetStateAt(absl::Time now) const {
  const api::configured_daemon_set::Spec& spec = set->spec;
  const api::configured_daemon_set::Spec policy{.amqp_user = spec.amqp_user,
                                                .amqp_users = spec.amqp_users,
                                                .rollout = spec.rollout,
                                                .drain = spec.drain,
                                                .removal_limit = spec.removal_limit};
  nodes::v1::SetState proto;
  proto.set_spec(DumpJson(ToJson(policy)));
  proto.set_name(set->key.name);
  proto.set_uid(set->uid);
  proto.set_revision(revision);
  proto.set_rotate(set->Mark(marks::kRotate));
  proto.set_restart(set->Mark(marks::kRestart));
  proto.set_approve(set->Mark(marks::kApprove));
  proto.set_deleting(set->deleting);
  proto.set_namespace_terminating(namespace_terminating);
  *proto.mutable_now() = rpc::ToProto(now);
  return proto;
}

StringMap Inputs::SourceHolds() const {
  StringMap holds;
  for (const Source& source : held_sources) holds.insert(source.holds.begin(), source.holds.end());
  return holds;
}

std::string Inputs::DigestOf(const Json& content) const {
  return ToNameCharacters(HmacSha256(state.naming_key.Reveal(), DumpJson(content)).substr(0, 10));
}

std::string Inputs::Fingerprint() const {
  Json parts = {set->uid,       set->generation,       revision,      set->deleting,
                keeps_children, namespace_terminating, SourceHolds(), source_error.message()};
  for (const auto& [alias, user] : shared_users) {
    const bool is_ready = user.object->ready && user.object->IsObserved();
    parts.push_back(is_ready ? "" : view::ReadHealth(user.object->conditions).reason + "!");
  }
  for (const nodes::v1::Rival& rival : rivals) parts.push_back({rival.name(), rival.pod_spec()});
  return DumpJson(parts);
}

size_t Inputs::BatchSize() const {
  size_t bytes = rpc::WeightOfText(DumpJson(set->spec_json));
  for (const nodes::v1::ValueSource& source : sources) {
    bytes += rpc::WeightOfText(source.SerializeAsString());
  }
  return std::clamp<size_t>(kBytesPerBatch / bytes, 1, kLargestBatch);
}

}  // namespace lockstep::preview
