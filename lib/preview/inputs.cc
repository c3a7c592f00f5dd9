#include "lib/preview/inputs.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/weight.h"

namespace lockstep::preview {
namespace {

constexpr size_t kLargestBatch = 128;
constexpr size_t kBytesPerBatch = size_t{8} << 20;

// The parts of a spec that steer a rollout, and change no node's pod.
constexpr std::array kPolicyFields = {"rollout", "drain", "removalLimit"};

absl::StatusOr<nodes::v1::ValueSource> ReadSource(
    const api::configured_daemon_set::ValuesFrom& entry, const std::string& ns,
    Inputs::Reader read) {
  nodes::v1::ValueSource source;
  source.set_name(entry.name);
  source.set_secret(entry.secret_ref.has_value());
  ASSIGN_OR_RETURN(const auto data,
                   source.secret()
                       ? read(kube::kSecrets, {ns, entry.secret_ref->name})
                       : read(kube::kConfigMaps, {ns, api::OrEmpty(entry.config_map_ref).name}),
                   WithContext(_, "valuesFrom"));
  // A binary value is left out rather than mangled, so a template that uses it fails.
  for (const auto& [key, value] : *data) {
    if (IsUtf8(value)) (*source.mutable_data())[key] = value;
  }
  return source;
}

}  // namespace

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
  return {{"naming-key", absl::Base64Escape(naming_key.Reveal())},
          {"record", absl::Base64Escape(record.SerializeAsString())}};
}

Inputs::Inputs(std::shared_ptr<const view::ConfiguredDaemonSet> of, State stored, Reader read)
    : set(std::move(of)), state(std::move(stored)) {
  Json content = {{"spec", set->spec_json}, {"rotate", set->Mark(marks::kRotate)}};
  for (const char* field : kPolicyFields) content["spec"].erase(field);
  content["spec"].erase("revokedNodes");
  for (const auto& entry : set->spec.values_from) {
    if (set->deleting) break;
    absl::StatusOr<nodes::v1::ValueSource> source = ReadSource(entry, set->key.ns, read);
    source_error.Update(source.status());
    if (!source.ok()) continue;
    content["sources"].push_back(StringMap(source->data().begin(), source->data().end()));
    sources.push_back(*std::move(source));
  }
  revision =
      ToNameCharacters(HmacSha256(state.naming_key.Reveal(), DumpJson(content)).substr(0, 10));
}

nodes::v1::SetState Inputs::SetStateAt(absl::Time now) const {
  Json policy = {{"amqpUser", At(set->spec_json, "amqpUser")}};
  for (const char* field : kPolicyFields) policy[field] = At(set->spec_json, field);
  nodes::v1::SetState proto;
  proto.set_spec(DumpJson(policy));
  proto.set_name(set->key.name);
  proto.set_uid(set->uid);
  proto.set_revision(revision);
  proto.set_rotate(set->Mark(marks::kRotate));
  proto.set_approve(set->Mark(marks::kApprove));
  proto.set_deleting(set->deleting);
  proto.set_namespace_terminating(namespace_terminating);
  *proto.mutable_now() = rpc::ToProto(now);
  return proto;
}

StringMap Inputs::SourceHolds() const {
  StringMap holds;
  for (const HeldSource& source : held_sources)
    holds.insert(source.holds.begin(), source.holds.end());
  return holds;
}

std::string Inputs::Fingerprint() const {
  return absl::StrCat(set->uid, " ", set->generation, " ", revision, " ", set->deleting ? "d" : "",
                      namespace_terminating ? "t" : "", " ", DumpJson(SourceHolds()),
                      source_error.message());
}

size_t Inputs::BatchSize() const {
  size_t bytes = rpc::WeightOfText(DumpJson(set->spec_json));
  for (const nodes::v1::ValueSource& source : sources) {
    bytes += rpc::WeightOfText(source.SerializeAsString());
  }
  return std::clamp<size_t>(kBytesPerBatch / bytes, 1, kLargestBatch);
}

}  // namespace lockstep::preview
