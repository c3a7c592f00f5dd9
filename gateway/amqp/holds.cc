#include "gateway/amqp/holds.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "lib/kube/error.h"
#include "lib/manifest/references.h"
#include "lib/manifest/state.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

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

v1::Reference ToProto(const manifest::Reference& reference) {
  v1::Reference proto;
  proto.set_kind(reference.kind);
  proto.set_name(reference.name);
  return proto;
}

// The terms that find whatever mentions the query's user, or any object in its hold.
std::vector<std::string> TermsOf(const HoldQuery& query) {
  const std::string& ns = query.user.ns;
  std::vector<std::string> terms = {Holds(query.user)};
  for (const std::string& name : query.hold.secret_names()) {
    terms.push_back(RefersTo(kube::kSecrets, {ns, name}));
  }
  for (const v1::Hold::Copy& copy : query.hold.copies()) {
    terms.push_back(RefersTo(kube::kSecrets, {ns, copy.secret_name()}));
  }
  for (const v1::Hold::Config& config : query.hold.configs()) {
    terms.push_back(RefersTo({config.reference().kind(), config.reference().name()}, ns));
  }
  return terms;
}

// A pod or a template, as far as it can hold anything.
struct Consumer {
  static Consumer Of(const Pod& pod) {
    return {"Pod/" + pod.key.name, pod.Held(), pod.references, pod.created};
  }

  void AddTo(v1::Hold& hold, const kube::Key& user) const {
    v1::Consumer& consumer = *hold.add_consumers();
    consumer.set_name(name);
    if (const auto found = held.find(user.name); found != held.end()) {
      consumer.set_username(found->second);
    }
    for (const manifest::Reference& reference : references) {
      *consumer.add_references() = ToProto(reference);
    }
    if (created.has_value()) *consumer.mutable_create_time() = rpc::ToProto(*created);
  }

  std::string name;
  StringMap held;
  std::vector<manifest::Reference> references;
  // Empty for a template.
  std::optional<absl::Time> created;
};

// The consumers of one namespace, under the terms that the cache would find them by.
class Consumers {
 public:
  explicit Consumers(std::string ns) : ns_(std::move(ns)) {}

  void Add(Consumer consumer) {
    for (const auto& [user, username] : consumer.held) {
      index_.emplace(Holds({ns_, user}), all_.size());
    }
    for (const manifest::Reference& reference : consumer.references) {
      index_.emplace(RefersTo(reference, ns_), all_.size());
    }
    all_.push_back(std::move(consumer));
  }

  v1::Hold Answer(const HoldQuery& query) const {
    std::set<size_t> found;
    for (const std::string& term : TermsOf(query)) {
      for (auto [each, end] = index_.equal_range(term); each != end; ++each) {
        found.insert(each->second);
      }
    }
    v1::Hold hold = query.hold;
    for (const size_t i : found) all_[i].AddTo(hold, query.user);
    return hold;
  }

 private:
  std::string ns_;
  std::vector<Consumer> all_;
  std::multimap<std::string, size_t> index_;
};

absl::Status ListPods(const kube::Client& client, const kube::ListOptions& options,
                      Consumers& consumers) {
  const auto visit = [&](const Json& item) {
    if (const Pod pod(item); !pod.finished) consumers.Add(Consumer::Of(pod));
  };
  return WithContext(client.ForEach(kube::kPods, options, visit).status(), "listing pods");
}

absl::Status ListTemplates(const kube::Client& client, const std::string& ns,
                           Consumers& consumers) {
  for (const kube::Resource& resource : kWorkloads) {
    const auto visit = [&](const Json& item) {
      const Json* pod = manifest::PodTemplate(item);
      if (pod == nullptr || manifest::IsDeleting(item) || manifest::IsHistory(item)) return;
      consumers.Add({absl::StrCat(resource.kind, "/", StringAt(item, "metadata", "name")),
                     Marked(*pod).Held(), manifest::References(item), std::nullopt});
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
    Scope& scope = by_namespace[queries[i].user.ns];
    scope.ns = queries[i].user.ns;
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

absl::StatusOr<Consumers> ListConsumers(const kube::Client& client, const Scope& scope) {
  Consumers consumers(scope.ns);
  // Templates first: a pod that one of them makes meanwhile is then in the second list.
  if (scope.with_templates) RETURN_IF_ERROR(ListTemplates(client, scope.ns, consumers));
  const std::string selector = scope.node.empty() ? "" : "spec.nodeName=" + scope.node;
  RETURN_IF_ERROR(ListPods(client, {.ns = scope.ns, .field_selector = selector}, consumers));
  return consumers;
}

struct Question {
  v1::Hold hold;
  absl::StatusOr<Holders>* answer;
};

// In one call if they fit. A hold that is too large by itself fails alone.
void AskTogether(const Service& service, std::span<const Question> questions) {
  const absl::StatusOr<v1::FindHoldersResponse> response = [&] {
    v1::FindHoldersRequest request;
    for (const Question& question : questions) *request.add_holds() = question.hold;
    return rpc::AnsweringAll(questions.size(), &v1::FindHoldersResponse::results_size,
                             service.Call(&v1::Identities::Stub::FindHolders, request));
  }();
  if (rpc::IsTooLarge(response.status()) && questions.size() > 1) {
    AskTogether(service, questions.first(questions.size() / 2));
    AskTogether(service, questions.subspan(questions.size() / 2));
    return;
  }
  for (int i = 0; const Question& question : questions) {
    if (response.ok()) {
      const auto& holders = response->results(i++).holders();
      *question.answer = Holders(holders.begin(), holders.end());
    } else {
      *question.answer = response.status();
    }
  }
}

// A hold that nothing mentions has no holder, and needs no call.
std::vector<absl::StatusOr<Holders>> Ask(const Service& service,
                                         std::vector<absl::StatusOr<v1::Hold>> holds) {
  std::vector<absl::StatusOr<Holders>> results(holds.size(), Holders());
  std::vector<Question> questions;
  for (size_t i = 0; i < holds.size(); ++i) {
    if (!holds[i].ok()) {
      results[i] = holds[i].status();
    } else if (!holds[i]->consumers().empty()) {
      questions.push_back({*std::move(holds[i]), &results[i]});
    }
  }
  if (!questions.empty()) AskTogether(service, questions);
  return results;
}

}  // namespace

HoldQuery HoldOnSecrets(const Custom& user, const std::vector<std::string>& secret_names) {
  HoldQuery query{.user = user.key, .node = NodeOf(user)};
  query.hold.mutable_secret_names()->Assign(secret_names.begin(), secret_names.end());
  return query;
}

HoldQuery HoldOnUser(Runtime& runtime, const Custom& user, const OwnSecrets& secrets,
                     const std::string& username, const std::vector<std::string>& secret_names,
                     std::optional<absl::Time> replaced) {
  HoldQuery query = HoldOnSecrets(user, secret_names);
  v1::Hold& hold = query.hold;
  hold.set_username(username);
  if (replaced.has_value()) *hold.mutable_replace_time() = rpc::ToProto(*replaced);
  for (const SecretPtr& secret : secrets.copies) {
    v1::Hold::Copy& copy = *hold.add_copies();
    copy.set_secret_name(secret->key.name);
    copy.set_username(UsernameIn(*secret));
    if (const auto changed = ChangedAt(*secret)) {
      *copy.mutable_change_time() = rpc::ToProto(*changed);
    }
  }
  for (kube::Cache<Config>* cache : {&runtime.secrets(), &runtime.config_maps()}) {
    for (const auto& rendered : cache->Find(Holds(user.key))) {
      v1::Hold::Config& config = *hold.add_configs();
      *config.mutable_reference() = ToProto({cache->resource().kind, rendered->key.name});
      config.set_username(rendered->Held()[user.key.name]);
    }
  }
  return query;
}

std::vector<absl::StatusOr<Holders>> CachedHolders(Runtime& runtime, const Service& service,
                                                   const std::vector<HoldQuery>& queries) {
  std::vector<absl::StatusOr<v1::Hold>> holds;
  for (const HoldQuery& query : queries) {
    std::set<std::shared_ptr<const Pod>> pods;
    for (const std::string& term : TermsOf(query)) {
      std::ranges::copy(runtime.pods().Find(term), std::inserter(pods, pods.end()));
    }
    v1::Hold& hold = *holds.emplace_back(query.hold);
    for (const auto& pod : pods) {
      if (!pod->finished) Consumer::Of(*pod).AddTo(hold, query.user);
    }
  }
  return Ask(service, std::move(holds));
}

std::vector<absl::StatusOr<Holders>> LiveHolders(const kube::Client& client, const Service& service,
                                                 const std::vector<HoldQuery>& queries) {
  std::vector<absl::StatusOr<v1::Hold>> holds(queries.size());
  const std::vector<Scope> scopes = ScopesFor(queries);
  ParallelFor(scopes.size(), kReadWidth, [&](size_t s) {
    const absl::StatusOr<Consumers> consumers = ListConsumers(client, scopes[s]);
    for (const size_t i : scopes[s].queries) {
      if (consumers.ok()) {
        holds[i] = consumers->Answer(queries[i]);
      } else {
        holds[i] = consumers.status();
      }
    }
  });
  return Ask(service, std::move(holds));
}

std::string NodeOf(const Custom& user) {
  return std::string(user.Owner(kube::kConfiguredDaemonSets) ? user.Mark(marks::kNode) : "");
}

}  // namespace lockstep::gateway::identities
