#include "services/amqp/writes.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/text.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

template <typename... Segments>
std::string Path(std::string_view collection, const Segments&... segments) {
  return absl::StrCat(collection, ("/" + UrlEncode(segments))...);
}

// Without its password.
Account Wanted(const v1::User& user) {
  const v1::Rights& rights = user.rights();
  Account account{.tags = {rights.tags().begin(), rights.tags().end()}};
  account.tags.insert(OwnerTag(user.owner()));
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
  return {.what = std::move(what),
          .path = Path("users", username),
          .body = {{"password_hash", password.encoded},
                   {"hashing_algorithm", password.algorithm},
                   {"tags", absl::StrJoin(tags, ",")}},
          .precondition = Write::Precondition::kPresent};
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
  const Account wanted = Wanted(user);
  std::vector<Write> writes;
  if (actual == nullptr) {
    writes.push_back(CreateUser(user, wanted, salt));
    AddRights(user.username(), wanted, {.limits = wanted.limits, .permissions = wanted.permissions},
              writes);
    return writes;
  }
  if (!actual->password.Matches(user.password())) {
    writes.push_back(
        PutUser("password", user.username(), PasswordHash::Of(user.password(), salt), wanted.tags));
  } else if (actual->tags != wanted.tags) {
    writes.push_back(PutUser("tags", user.username(), actual->password, wanted.tags));
  }
  const Account left = ClearNamelessTopics(user.username(), *actual, writes);
  AddRights(user.username(), wanted, left, writes);
  RemoveRights(user.username(), wanted, left, writes);
  return writes;
}

Write WriteToRelease(std::string_view username, const Account& actual, const v1::Owner& owner) {
  std::set<std::string> tags = actual.tags;
  tags.erase(OwnerTag(owner));
  tags.insert(ReleasedTag(owner));
  return PutUser("tags", username, actual.password, tags);
}

Write WriteToDelete(std::string_view username) { return {"user", Path("users", username)}; }

}  // namespace lockstep::amqp
