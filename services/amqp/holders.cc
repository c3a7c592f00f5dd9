#include "services/amqp/holders.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/rpc/convert.h"
#include "services/amqp/validate.h"

namespace lockstep::amqp {
namespace {

constexpr std::string_view kSecret = "Secret";

// The ways of holding one user or credential. It points into the request.
class Ways {
 public:
  explicit Ways(const v1::Hold& hold) : username_(hold.username()) {
    for (const std::string& name : hold.secret_names()) secrets_.emplace(kSecret, name);
    if (hold.has_outdate_time()) outdated_at_ = rpc::FromProto(hold.outdate_time());
    if (username_.empty()) return;
    if (hold.has_namesake_period()) {
      AddCarriersByTime(hold);
    } else {
      AddCarriersByName(hold);
    }
  }

  bool IsHolder(const v1::Consumer& consumer) const {
    const auto is_secret = [&](const auto& reference) {
      return secrets_.contains(KeyOf(reference));
    };
    if (std::ranges::any_of(consumer.references(), is_secret)) return true;
    const absl::Time started = TimeOrNever(consumer.has_create_time(), consumer.create_time());
    if (outdated_at_.has_value() && started >= *outdated_at_) return false;
    if (!username_.empty() && consumer.username() == username_ && NameMeansItAt(started)) {
      return true;
    }
    return std::ranges::any_of(consumer.references(), [&](const v1::Reference& reference) {
      const auto copy = carried_until_.find(KeyOf(reference));
      return carriers_.contains(KeyOf(reference)) ||
             (copy != carried_until_.end() && started < copy->second);
    });
  }

 private:
  // Kind and name.
  using Key = std::pair<std::string_view, std::string_view>;

  static Key KeyOf(const v1::Reference& reference) { return {reference.kind(), reference.name()}; }

  static absl::Time TimeOrNever(bool is_set, const google::protobuf::Timestamp& time) {
    return is_set ? rpc::FromProto(time) : absl::InfiniteFuture();
  }

  void AddCarriersByName(const v1::Hold& hold) {
    const absl::Time replaced = TimeOrNever(hold.has_replace_time(), hold.replace_time());
    for (const v1::Hold::Config& config : hold.configs()) {
      const Key key = KeyOf(config.reference());
      if (config.username() == username_) carriers_.insert(key);
      // The time is rounded up, and a pod that is restarted at once must not count.
      if (config.changes_in_place()) carried_until_[key] = replaced - absl::Seconds(1);
    }
    for (const v1::Hold::Copy& copy : hold.copies()) {
      const Key key{kSecret, copy.secret_name()};
      if (copy.username() == username_) carriers_.insert(key);
      carried_until_[key] =
          std::min(replaced, TimeOrNever(copy.has_change_time(), copy.change_time()));
    }
  }

  void AddCarriersByTime(const v1::Hold& hold) {
    const v1::Period& period = hold.namesake_period();
    named_from_ = rpc::FromProto(period.start_time());
    named_until_ = TimeOrNever(period.has_end_time(), period.end_time());
    for (const v1::Hold::Config& config : hold.configs()) {
      const Key key = KeyOf(config.reference());
      if (config.changes_in_place()) {
        carried_until_[key] = named_until_;
      } else if (config.username() == username_ &&
                 NameMeansItAt(rpc::FromProto(config.create_time()))) {
        carriers_.insert(key);
      }
    }
    for (const v1::Hold::Copy& copy : hold.copies()) {
      const Key key{kSecret, copy.secret_name()};
      if (secrets_.contains({kSecret, copy.source()})) carriers_.insert(key);
      carried_until_[key] = named_until_;
    }
  }

  bool NameMeansItAt(absl::Time time) const {
    return time >= named_from_ && (time < named_until_ || named_until_ == absl::InfiniteFuture());
  }

  const std::string_view username_;
  std::set<Key> secrets_;
  std::optional<absl::Time> outdated_at_;
  // When the username stood for this user, and not for its namesake on another broker.
  absl::Time named_from_ = absl::InfinitePast();
  absl::Time named_until_ = absl::InfiniteFuture();
  // The copies and configs that have the user in them now.
  std::set<Key> carriers_;
  // A pod that started before its copy or config changed may have read the credential from it.
  std::map<Key, absl::Time> carried_until_;
};

std::set<std::string> HoldersOf(const v1::Hold& hold) {
  const Ways ways(hold);
  std::set<std::string> holders;
  std::set<std::string> saved_pods;
  for (const v1::Consumer& consumer : hold.consumers()) {
    if (ways.IsHolder(consumer))
      (consumer.saved_pod() ? saved_pods : holders).insert(consumer.name());
  }
  if (!hold.has_namesake_period()) return holders.empty() ? saved_pods : holders;
  // A saved pod holds by name alone, which a namesake shares. So its config stands in for it.
  for (const v1::Hold::Config& config : hold.configs()) {
    v1::Consumer stand_in;
    *stand_in.add_references() = config.reference();
    if (config.kept_for_saved_pod() && ways.IsHolder(stand_in)) {
      holders.insert(absl::StrCat(config.reference().kind(), "/", config.reference().name()));
    }
  }
  return holders;
}

}  // namespace

absl::StatusOr<v1::FindHoldersResponse> FindHolders(const v1::FindHoldersRequest& request) {
  RETURN_IF_ERROR(CheckBatchSize(request.holds_size()));
  v1::FindHoldersResponse response;
  for (const v1::Hold& hold : request.holds()) {
    const std::set<std::string> holders = HoldersOf(hold);
    response.add_results()->mutable_holders()->Assign(holders.begin(), holders.end());
  }
  return response;
}

}  // namespace lockstep::amqp
