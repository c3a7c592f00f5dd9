#include "lib/apply/record.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"

namespace lockstep::apply {
namespace {

constexpr const char* kType = "lockstep.dev/record";
constexpr size_t kKeyBytes = 32;
constexpr size_t kMaxSecretBytes = size_t{1} << 20;

std::string Decoded(const Json& secret, std::string_view key) {
  std::string bytes;
  return absl::Base64Unescape(StringAt(secret, "data", key), &bytes) ? bytes : "";
}

}  // namespace

Record::Id::Id(const kube::Resource& resource, kube::Key key, bool family)
    : group(resource.api_version.substr(0, resource.api_version.find('/') + 1)),
      kind(resource.kind),
      key(std::move(key)),
      family(family) {}

absl::StatusOr<Record> Record::Load(const kube::Client& client, kube::Key secret,
                                    std::string owner) {
  Record record(client, std::move(secret), std::move(owner));
  const std::string what = absl::StrCat("the set's record, Secret ", record.secret_.ToString());
  absl::StatusOr<Json> stored = client.Find(kube::kSecrets, record.secret_);
  if (!stored.ok()) return WithContext(stored.status(), "reading " + what);
  record.stored_ = *std::move(stored);
  if (record.stored_.is_null()) {
    record.key_ = Secret(RandomBytes(kKeyBytes));
    return record;
  }
  record.key_ = Secret(Decoded(record.stored_, "key"));
  const Json content = ParseJson(Decoded(record.stored_, "record")).value_or(Json());
  if (StringAt(record.stored_, "metadata", "annotations", marks::kOwner) != record.owner_ ||
      record.key_.Reveal().size() < kKeyBytes || !At(content, "members").is_array()) {
    return WithReason(absl::FailedPreconditionError(
                          what + ", is damaged or someone else's; rename the set, or delete it"),
                      "RecordUnusable");
  }
  for (const Json& entry : At(content, "members")) {
    const kube::Resource type{StringAt(entry, "apiVersion"), StringAt(entry, "kind"), ""};
    record.members[Id(type, {StringAt(entry, "namespace"), StringAt(entry, "name")},
                      BoolAt(entry, "family").value_or(false))] = {
        type.api_version, static_cast<int>(IntAt(entry, "stage").value_or(0)),
        StringAt(entry, "memo")};
  }
  record.notes = At(content, "notes");
  return record;
}

absl::Status Record::Save() {
  Json entries = Json::array();
  for (const auto& [id, member] : members) {
    Json& entry = entries.emplace_back(Json{{"apiVersion", member.api_version},
                                            {"kind", id.kind},
                                            {"namespace", id.key.ns},
                                            {"name", id.key.name},
                                            {"stage", member.stage}});
    if (id.family) entry["family"] = true;
    if (!member.memo.empty()) entry["memo"] = member.memo;
  }
  const std::string content = DumpJson({{"members", entries}, {"notes", notes}});
  if (content.size() + key_.Reveal().size() > kMaxSecretBytes) {
    return WithReason(
        absl::InvalidArgumentError(absl::StrCat("the set's record of ", members.size(),
                                                " objects, with those still to be pruned, is more "
                                                "than the 1 MiB of a Secret; split the set")),
        "RecordTooLarge");
  }
  const Json data = {{"key", absl::Base64Escape(key_.Reveal())},
                     {"record", absl::Base64Escape(content)}};
  if (At(stored_, "data") == data || (stored_.is_null() && members.empty())) {
    return absl::OkStatus();
  }

  const Json creation = {{"apiVersion", "v1"},
                         {"kind", "Secret"},
                         {"type", kType},
                         {"metadata",
                          {{"namespace", secret_.ns},
                           {"name", secret_.name},
                           {"annotations", {{marks::kOwner, owner_}}}}},
                         {"data", data}};
  const Json change = {
      {"metadata", {{"resourceVersion", At(stored_, "metadata", "resourceVersion")}}},
      {"data", data}};
  absl::StatusOr<Json> written = stored_.is_null()
                                     ? client_->Create(kube::kSecrets, creation)
                                     : client_->Patch(kube::kSecrets, secret_, change);
  if (!written.ok()) {
    return WithContext(written.status(), "writing the set's record, Secret " + secret_.ToString());
  }
  stored_ = *std::move(written);
  return absl::OkStatus();
}

absl::Status Record::Erase() {
  if (stored_.is_null()) return absl::OkStatus();
  return client_->Delete(kube::kSecrets, secret_, {.uid = StringAt(stored_, "metadata", "uid")})
      .status();
}

}  // namespace lockstep::apply
