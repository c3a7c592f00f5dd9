#include "services/amqp/credential.h"

#include <algorithm>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/json/json.h"
#include "lib/base/text.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

const std::string& ValueOf(const v1::Credential& credential, std::string_view key) {
  static const absl::NoDestructor<std::string> kMissing;
  const auto entry = credential.data().find(key);
  return entry == credential.data().end() ? *kMissing : entry->second;
}

}  // namespace

CredentialData RenderCredential(const Addresses& addresses, std::string_view username,
                                std::string_view password, std::string_view vhost) {
  const std::string login = absl::StrCat(UrlEncode(username), ":", UrlEncode(password), "@");
  const std::string path = "/" + UrlEncode(vhost);
  std::vector<std::string> authorities;
  authorities.reserve(addresses.hosts.size());
  for (const HostPort& host : addresses.hosts) authorities.push_back(login + host.ToString());

  CredentialData data = {
      {"type", "rabbitmq"},
      {"provider", "lockstep"},
      {"username", std::string(username)},
      {"password", std::string(password)},
      {"host", addresses.hosts.front().host},
      {"port", absl::StrCat(addresses.hosts.front().port)},
      {"vhost", std::string(vhost)},
      {"uri", absl::StrCat(addresses.tls ? "amqps://" : "amqp://", authorities.front(), path)},
      // oslo.messaging takes its driver's options from the query.
      {"transport_url", absl::StrCat("rabbit://", absl::StrJoin(authorities, ","), path,
                                     addresses.tls ? "?ssl=true" : "")},
  };
  if (addresses.tls && !addresses.ca_pem.empty()) data["ca.crt"] = addresses.ca_pem;
  return data;
}

bool HasData(const v1::Credential& credential, const CredentialData& data) {
  // Of our own keys, only this one is optional.
  const bool has_unwanted_ca = credential.data().contains("ca.crt") && !data.contains("ca.crt") &&
                               ValueOf(credential, "uri").starts_with("amqps:") &&
                               !credential.system_trust();
  return !has_unwanted_ca && std::ranges::all_of(data, [&](const auto& entry) {
    return ValueOf(credential, entry.first) == entry.second;
  });
}

const std::string& UsernameOf(const v1::Credential& credential) {
  return ValueOf(credential, "username");
}

const std::string& PasswordOf(const v1::Credential& credential) {
  return ValueOf(credential, "password");
}

const std::string& VhostOf(const v1::Credential& credential) {
  return ValueOf(credential, "vhost");
}

bool Grants(const v1::Rights& rights, std::string_view vhost) {
  return std::ranges::count(rights.vhosts(), vhost, &v1::Vhost::name) > 0;
}

std::string EncodeRights(const v1::Rights& rights) {
  std::string text;
  // Only invalid UTF-8 could fail, and no parsed message holds any.
  google::protobuf::json::MessageToJsonString(rights, &text).IgnoreError();
  return text;
}

absl::StatusOr<v1::Rights> DecodeRights(std::string_view text) {
  v1::Rights rights;
  if (!google::protobuf::json::JsonStringToMessage(text, &rights, {.ignore_unknown_fields = true})
           .ok()) {
    return Invalid(kInvalidPermissions, "the credential's recorded rights cannot be read");
  }
  return ResolveRights(rights);
}

}  // namespace lockstep::amqp
