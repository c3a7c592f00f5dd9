#include "gateway/amqp/holds.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "lib/kube/error.h"

namespace lockstep::gateway::identities {
namespace {

constexpr size_t kReadWidth = 8;
// From this many nodes on, one list of the namespace's pods is cheaper than one for each node.
constexpr size_t kListAllPodsFrom = 32;

const std::array<kube::Resource, 8> kWorkloads = {{
    {"apps/v1", "Deployment", "deployments"},
    {"apps/v1", "StatefulSet", "statefulsets"},
    {"apps/v1", "DaemonSet", "daemonsets"},
    {"apps/v1", "ReplicaSet", "replicasets"},
    {"v1", "ReplicationController", "replicationcontrollers"},
    {"batch/v1", "CronJob", "cronjobs"},
    kube::kJobs,
    kube::kConfiguredDaemonSets,
}};

struct Consumer {
  std::string name;
  StringMap held;
  std::vector<manifest::Reference> references;
  // For a template, whose pods are yet to come, the infinite future.
  absl::Time created;
};

Consumer ConsumerOf(const Pod& pod) {
  return {"Pod/" + pod.key.name, pod.Held(), pod.references, pod.created};
}

bool IsHolder(const Consumer& consumer, const Hold& hold) {
  const auto held = consumer.held.find(hold.user.name);
  if (!hold.username.empty() && held != consumer.held.end() && held->second == hold.username) {
    return true;
  }
  return std::ranges::any_of(consumer.references, [&](const manifest::Reference& reference) {
    const auto copy = hold.earlier_copies.find(reference);
    return hold.references.contains(reference) ||
           (copy != hold.earlier_copies.end() && consumer.created < copy->second);
  });
}

// Whether it may still make a pod. A Deployment's old revisions are not current templates.
bool IsCurrent(const Json& workload) {
  if (!At(workload, "metadata", "deletionTimestamp").is_null()) return false;
  const std::string& kind = StringAt(workload, "kind");
  if (kind == "ReplicaSet") {
    return IntAt(workload, "spec", "replicas") != 0 || Marked(workload).controller_uid.empty();
  }
  const auto has_ended = [](const Json& condition) {
    const std::string& type = StringAt(condition, "type");
    return (type == "Complete" || type == "Failed") && StringAt(condition, "status") == "True";
  };
  return kind != "Job" || std::ranges::none_of(At(workload, "status", "conditions"), has_ended);
}

absl::Status ListPods(const kube::Client& client, const kube::ListOptions& options,
                      std::vector<Consumer>& consumers) {
  const auto visit = [&](const Json& item) {
    if (const Pod pod(item); !pod.finished) consumers.push_back(ConsumerOf(pod));
  };
  return WithContext(client.ForEach(kube::kPods, options, visit).status(), "listing pods");
}

absl::Status ListTemplates(const kube::Client& client, const std::string& ns,
                           std::vector<Consumer>& consumers) {
  for (const kube::Resource& resource : kWorkloads) {
    const auto visit = [&](const Json& item) {
      const Json* pod = manifest::PodTemplate(item);
      if (pod == nullptr || !IsCurrent(item)) return;
      consumers.push_back({absl::StrCat(resource.kind, "/", StringAt(item, "metadata", "name")),
                           Marked(*pod).Held(), manifest::References(item),
                           absl::InfiniteFuture()});
    };
    const absl::Status status = client.ForEach(resource, {.ns = ns}, visit).status();
    const bool not_installed =
        resource.api_version == marks::kApiVersion && ReasonOf(status) == kube::kUnknownResource;
    if (!status.ok() && !not_installed) return WithContext(status, "listing " + resource.plural);
  }
  return absl::OkStatus();
}

// The queries that one reading answers.
struct Scope {
  std::string ns;
  // Empty: the whole namespace.
  std::string node;
  bool with_templates = false;
  std::vector<size_t> queries;
};

std::vector<Scope> ScopesFor(const std::vector<HoldQuery>& queries) {
  std::map<std::string, Scope> by_namespace;
  for (size_t i = 0; i < queries.size(); ++i) {
    Scope& scope = by_namespace[queries[i].hold.user.ns];
    scope.ns = queries[i].hold.user.ns;
    scope.with_templates = scope.with_templates || queries[i].node.empty();
    scope.queries.push_back(i);
  }
  std::vector<Scope> scopes;
  for (auto& [ns, scope] : by_namespace) {
    if (scope.with_templates || scope.queries.size() >= kListAllPodsFrom) {
      scopes.push_back(std::move(scope));
      continue;
    }
    for (const size_t i : scope.queries) scopes.push_back({ns, queries[i].node, false, {i}});
  }
  return scopes;
}

absl::StatusOr<std::vector<Consumer>> ListConsumers(const kube::Client& client,
                                                    const Scope& scope) {
  std::vector<Consumer> consumers;
  // Templates first: a pod that one of them makes meanwhile is then in the second list.
  if (scope.with_templates) RETURN_IF_ERROR(ListTemplates(client, scope.ns, consumers));
  const std::string selector = scope.node.empty() ? "" : "spec.nodeName=" + scope.node;
  RETURN_IF_ERROR(ListPods(client, {.ns = scope.ns, .field_selector = selector}, consumers));
  return consumers;
}

}  // namespace

Hold HoldOnSecrets(const kube::Key& user, const std::vector<std::string>& secret_names) {
  Hold hold{.user = user};
  for (const std::string& name : secret_names) hold.references.insert({kube::kSecrets.kind, name});
  return hold;
}

Hold HoldOnUser(Runtime& runtime, const kube::Key& user, const OwnSecrets& secrets,
                const std::string& username, const std::vector<std::string>& secret_names,
                absl::Time replaced) {
  Hold hold = HoldOnSecrets(user, secret_names);
  hold.username = username;
  for (const SecretPtr& copy : secrets.copies) {
    const manifest::Reference reference{kube::kSecrets.kind, copy->key.name};
    if (UsernameIn(*copy) == username) {
      hold.references.insert(reference);
    } else {
      hold.earlier_copies[reference] = std::min(ChangedAt(*copy), replaced);
    }
  }
  for (kube::Cache<Config>* cache : {&runtime.secrets(), &runtime.config_maps()}) {
    for (const auto& config : cache->Find(Holds(user))) {
      if (config->Held()[user.name] != username) continue;
      hold.references.insert({cache->resource().kind, config->key.name});
    }
  }
  return hold;
}

Holders CachedHolders(Runtime& runtime, const Hold& hold) {
  std::vector<std::string> terms = {Holds(hold.user)};
  const auto add_term = [&](const manifest::Reference& reference) {
    const bool is_secret = reference.kind == kube::kSecrets.kind;
    terms.push_back(
        RefersTo(is_secret ? kube::kSecrets : kube::kConfigMaps, {hold.user.ns, reference.name}));
  };
  for (const manifest::Reference& reference : hold.references) add_term(reference);
  for (const auto& [reference, changed] : hold.earlier_copies) add_term(reference);

  std::set<std::string> holders;
  for (const std::string& term : terms) {
    for (const auto& pod : runtime.pods().Find(term)) {
      Consumer consumer = ConsumerOf(*pod);
      if (!pod->finished && IsHolder(consumer, hold)) holders.insert(std::move(consumer.name));
    }
  }
  return {holders.begin(), holders.end()};
}

std::vector<absl::StatusOr<Holders>> LiveHolders(const kube::Client& client,
                                                 const std::vector<HoldQuery>& queries) {
  std::vector<absl::StatusOr<Holders>> results(queries.size());
  const std::vector<Scope> scopes = ScopesFor(queries);
  ParallelFor(scopes.size(), kReadWidth, [&](size_t s) {
    const absl::StatusOr<std::vector<Consumer>> consumers = ListConsumers(client, scopes[s]);
    for (const size_t i : scopes[s].queries) {
      if (!consumers.ok()) {
        results[i] = consumers.status();
        continue;
      }
      Holders& holders = results[i].emplace();
      for (const Consumer& consumer : *consumers) {
        if (IsHolder(consumer, queries[i].hold)) holders.push_back(consumer.name);
      }
      std::ranges::sort(holders);
    }
  });
  return results;
}

std::string NodeOf(const Custom& user) {
  return user.Owner(kube::kConfiguredDaemonSets) ? user.Mark(marks::kNode) : "";
}

}  // namespace lockstep::gateway::identities
