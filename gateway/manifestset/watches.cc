#include "gateway/manifestset/watches.h"

#include <thread>

#include "lib/base/time.h"

namespace lockstep::gateway::manifestset {
namespace {

// A first list that takes longer does no harm, beyond leaving a deletion to the next resync.
constexpr absl::Duration kSyncTimeout = absl::Seconds(5);

bool IsAlwaysWatched(const kube::Resource& resource) {
  return std::ranges::any_of(
      std::array{&kube::kSecrets, &kube::kConfigMaps, &kube::kPods, &kube::kAmqpUsers},
      [&](const kube::Resource* shared) {
        return shared->api_version == resource.api_version && shared->kind == resource.kind;
      });
}

}  // namespace

Watches::Watches(Runtime& runtime, std::function<void(const view::Marked&)> touched)
    : runtime_(runtime), touched_(std::move(touched)) {
  runtime.secrets().OnTouch(touched_);
  runtime.config_maps().OnTouch(touched_);
  runtime.pods().OnTouch(touched_);
  runtime.amqp_users().OnTouch(touched_);
}

Watches::Coverage Watches::Follow(const kube::Key& set,
                                  const std::vector<kube::Resource>& resources,
                                  const std::string& account) {
  bool fresh = false;
  bool partial = false;
  std::set<Id> needed;
  for (const kube::Resource& resource : resources) {
    const Id own{set.ns, resource.api_version, resource.kind, ""};
    const Id borrowed{set.ns, resource.api_version, resource.kind, account};
    if (IsAlwaysWatched(resource) || !needed.insert(own).second) continue;
    needed.insert(borrowed);
    if (Join(own, set) || Join(borrowed, set)) continue;
    const Id* id = &own;
    auto cache = Start(runtime_.client(), resource, set.ns);
    if (cache == nullptr) {
      id = &borrowed;
      cache = Start(runtime_.client().As(account), resource, set.ns);
    }
    (cache == nullptr ? partial : fresh) = true;
    if (cache == nullptr) continue;
    const absl::MutexLock lock(mu_);
    // If another set got there first, ours ends once the lock is released.
    watches_.try_emplace(*id, Watch{.cache = cache}).first->second.sets.insert(set.name);
  }

  // Ending a watch joins its thread, so do that without the lock.
  std::vector<Watch> unused;
  const absl::MutexLock lock(mu_);
  for (auto watch = watches_.lower_bound({set.ns, "", "", ""});
       watch != watches_.end() && std::get<0>(watch->first) == set.ns;) {
    if (!needed.contains(watch->first)) watch->second.sets.erase(set.name);
    if (watch->second.sets.empty()) {
      unused.push_back(std::move(watch->second));
      watch = watches_.erase(watch);
    } else {
      ++watch;
    }
  }
  return fresh ? Coverage::kNew : partial ? Coverage::kPartial : Coverage::kFull;
}

bool Watches::Join(const Id& id, const kube::Key& set) {
  const absl::MutexLock lock(mu_);
  const auto watch = watches_.find(id);
  if (watch != watches_.end()) watch->second.sets.insert(set.name);
  return watch != watches_.end();
}

std::shared_ptr<kube::Cache<view::Marked>> Watches::Start(const kube::Client& client,
                                                          const kube::Resource& resource,
                                                          const std::string& ns) {
  const absl::StatusOr<std::string> path = kube::PathOf(resource, {.ns = ns});
  if (!path.ok() || !client.Send({.path = *path, .query = {{"limit", "1"}}}).ok()) {
    return nullptr;
  }
  auto cache = std::make_shared<kube::Cache<view::Marked>>(client, resource);
  cache->OnTouch(touched_);
  cache->Start({ns}, runtime_.watching());
  std::stop_source give_up;
  const std::jthread timer([&](std::stop_token synced) {
    if (SleepFor(kSyncTimeout, synced)) give_up.request_stop();
  });
  cache->AwaitSync(give_up.get_token());
  return cache;
}

}  // namespace lockstep::gateway::manifestset
