#include "services/amqp/writes.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/text.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

template <typename... Segments>
std::string Path(std::string_view collection, const Segments&... segments) {
  return absl::StrCat(collection, ("/" + UrlEncode(segments))...);
}

// A keeper's tag stays until another keeper replaces it.
std::optional<std::string> WantedKeeperTag(const v1::User& user, const Account* actual) {
  if (!user.keeper().empty()) return KeeperTag(user.keeper());
  if (actual == nullptr) return std::nullopt;
  for (const std::string& tag : actual->tags) {
    if (tag.starts_with(kKeeperTagPrefix)) return tag;
  }
  return std::nullopt;
}

// Without its password.
Account Wanted(const v1::User& user, const Account* actual) {
  const v1::Rights& rights = user.rights();
  Account account{.tags = {rights.tags().begin(), rights.tags().end()}};
  account.tags.insert(OwnerTag(user.owner()));
  if (auto tag = WantedKeeperTag(user, actual)) account.tags.insert(*std::move(tag));
  if (rights.has_max_connections()) account.limits["max-connections"] = rights.max_connections();
  if (rights.has_max_channels()) account.limits["max-channels"] = rights.max_channels();
  for (const v1::Vhost& vhost : rights.vhosts()) {
    const v1::Permissions& granted = vhost.permissions();
    account.permissions[vhost.name()] = {granted.configure(), granted.write(), granted.read()};
    for (const v1::TopicPermissions& topic : vhost.topic_permissions()) {
      account.topics[{vhost.name(), topic.exchange()}] = {"", topic.write(), topic.read()};
    }
  }
  return account;
}

Json PermissionsBody(const Patterns& patterns) {
  return {{"configure", patterns.configure}, {"write", patterns.write}, {"read", patterns.read}};
}

// The only place that builds a user's body. One without a hash would erase the password.
Write PutUser(std::string what, std::string_view username, const PasswordHash& password,
              const std::set<std::string>& tags) {
  Json body = {{"password_hash", password.encoded}, {"tags", absl::StrJoin(tags, ",")}};
  if (!password.algorithm.empty()) body["hashing_algorithm"] = password.algorithm;
  return {.what = std::move(what),
          .path = Path("users", username),
          .body = std::move(body),
          .precondition = Write::Precondition::kPresent};
}

absl::StatusOr<Write> PutTags(std::string_view username, const Account& actual,
                              const std::set<std::string>& tags) {
  if (actual.password.has_value()) return PutUser("tags", username, *actual.password, tags);
  return Refused(kPasswordHidden, "the tags of user ", Quoted(username),
                 " cannot be changed without erasing its password, whose hash the broker hides; "
                 "let the management account read /api/definitions");
}

// RabbitMQ takes permissions along with a user only when it creates the user.
Write CreateUser(const v1::User& user, const Account& wanted, std::string_view salt) {
  Write write =
      PutUser("user", user.username(), PasswordHash::Of(user.password(), salt), wanted.tags);
  write.precondition = Write::Precondition::kAbsent;
  for (const auto& [vhost, patterns] : wanted.permissions) {
    write.body["permissions"][vhost] = PermissionsBody(patterns);
  }
  if (!wanted.limits.empty()) write.body["limits"] = wanted.limits;
  return write;
}

template <typename Map>
bool Lacks(const Map& map, const typename Map::value_type& entry) {
  const auto found = map.find(entry.first);
  return found == map.end() || found->second != entry.second;
}

std::string TopicName(const std::pair<std::string, std::string>& topic) {
  return absl::StrCat("topic permissions for ", Quoted(topic.second), " on ", Quoted(topic.first));
}

// Topic permissions only narrow what permissions allow, so they come first and go last.
void AddRights(const std::string& username, const Account& wanted, const Account& actual,
               std::vector<Write>& writes) {
  for (const auto& entry : wanted.topics) {
    if (!Lacks(actual.topics, entry)) continue;
    const auto& [topic, patterns] = entry;
    writes.push_back(
        {TopicName(topic),
         Path("topic-permissions", topic.first, username),
         {{"exchange", topic.second}, {"write", patterns.write}, {"read", patterns.read}}});
  }
  for (const auto& entry : wanted.permissions) {
    if (!Lacks(actual.permissions, entry)) continue;
    writes.push_back({"permissions on " + Quoted(entry.first),
                      Path("permissions", entry.first, username), PermissionsBody(entry.second)});
  }
  for (const auto& entry : wanted.limits) {
    if (!Lacks(actual.limits, entry)) continue;
    writes.push_back(
        {entry.first, Path("user-limits", username, entry.first), {{"value", entry.second}}});
  }
}

void RemoveRights(const std::string& username, const Account& wanted, const Account& actual,
                  std::vector<Write>& writes) {
  for (const auto& [limit, value] : actual.limits) {
    if (wanted.limits.contains(limit)) continue;
    writes.push_back({limit, Path("user-limits", username, limit)});
  }
  for (const auto& [vhost, patterns] : actual.permissions) {
    if (wanted.permissions.contains(vhost)) continue;
    writes.push_back({"permissions on " + Quoted(vhost), Path("permissions", vhost, username)});
  }
  for (const auto& [topic, patterns] : actual.topics) {
    if (wanted.topics.contains(topic)) continue;
    writes.push_back(
        {TopicName(topic), Path("topic-permissions", topic.first, username, topic.second)});
  }
}

// An entry whose exchange no path can name goes only together with all others of its vhost.
Account ClearNamelessTopics(const std::string& username, Account actual,
                            std::vector<Write>& writes) {
  for (auto entry = actual.topics.begin(); entry != actual.topics.end();) {
    const auto [vhost, exchange] = entry->first;
    if (!exchange.empty() && exchange != "." && exchange != "..") {
      ++entry;
      continue;
    }
    writes.push_back({TopicName(entry->first), Path("topic-permissions", vhost, username)});
    std::erase_if(actual.topics, [&](const auto& other) { return other.first.first == vhost; });
    entry = actual.topics.begin();
  }
  return actual;
}

}  // namespace

std::vector<Write> WritesToMatch(const v1::User& user, const Account* actual,
                                 std::string_view salt) {
  const Account wanted = Wanted(user, actual);
  std::vector<Write> writes;
  if (actual == nullptr) {
    writes.push_back(CreateUser(user, wanted, salt));
    AddRights(user.username(), wanted, {.limits = wanted.limits, .permissions = wanted.permissions},
              writes);
    return writes;
  }
  const auto new_hash = [&] { return PasswordHash::Of(user.password(), salt); };
  if (actual->LacksPassword(user.password())) {
    writes.push_back(PutUser("password", user.username(), new_hash(), wanted.tags));
  } else if (actual->tags != wanted.tags) {
    writes.push_back(
        PutUser("tags", user.username(), actual->password.value_or(new_hash()), wanted.tags));
  }
  const Account left = ClearNamelessTopics(user.username(), *actual, writes);
  AddRights(user.username(), wanted, left, writes);
  RemoveRights(user.username(), wanted, left, writes);
  return writes;
}

absl::StatusOr<Write> WriteToOwn(std::string_view username, const Account& actual,
                                 const v1::Owner& owner) {
  std::set<std::string> tags = actual.tags;
  std::erase_if(tags, [](const std::string& tag) { return tag.starts_with(kTagPrefix); });
  tags.insert(OwnerTag(owner));
  return PutTags(username, actual, tags);
}

absl::StatusOr<Write> WriteToRelease(std::string_view username, const Account& actual,
                                     const v1::Owner& owner) {
  std::set<std::string> tags = actual.tags;
  tags.erase(OwnerTag(owner));
  tags.insert(ReleasedTag(owner));
  return PutTags(username, actual, tags);
}

std::vector<Write> WritesToLeaveVhost(std::string_view username, std::string_view vhost) {
  return {{"permissions on " + Quoted(vhost), Path("permissions", vhost, username)},
          {"topic permissions on " + Quoted(vhost), Path("topic-permissions", vhost, username)}};
}

Write WriteToDelete(std::string_view username) { return {"user", Path("users", username)}; }

}  // namespace lockstep::amqp
