#include "gateway/amqp/holders.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "lib/kube/consumers.h"
#include "lib/manifest/references.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"
#include "lib/view/saved_holds.h"

namespace lockstep::gateway::identities {
namespace {

constexpr size_t kReadWidth = 8;
// From this many nodes on, one list of the namespace's pods is cheaper than one for each node.
constexpr size_t kListAllPodsFrom = 32;

v1::Reference ToProto(const manifest::Reference& reference) {
  v1::Reference proto;
  proto.set_kind(reference.kind);
  proto.set_name(reference.name);
  return proto;
}

kube::Cache<view::Config>& CacheOf(Runtime& runtime, const manifest::Reference& reference) {
  return reference.kind == kube::kSecrets.kind ? runtime.secrets() : runtime.config_maps();
}

// The query's hold, with the cached config that was rendered from any of its user's credentials.
v1::Hold WithConfigs(Runtime& runtime, const HoldQuery& query) {
  v1::Hold hold = query.hold;
  if (hold.username().empty()) return hold;
  for (kube::Cache<view::Config>* cache : {&runtime.secrets(), &runtime.config_maps()}) {
    for (const auto& rendered : cache->Find(view::Holds(query.user))) {
      v1::Hold::Config& config = *hold.add_configs();
      *config.mutable_reference() = ToProto({cache->resource().kind, rendered->key.name});
      config.set_username(rendered->Held()[query.user.name]);
      const bool is_a_version =
          !rendered->Mark(marks::kVersionOf).empty() || !rendered->Mark(marks::kNode).empty();
      config.set_changes_in_place(!is_a_version);
      *config.mutable_create_time() = rpc::ToProto(rendered->created);
      config.set_kept_for_saved_pod(rendered->Owner(kube::kConfiguredDaemonSets).has_value());
    }
  }
  return hold;
}

// The terms that find whatever mentions the AMQPUser, or any object in the hold.
std::vector<std::string> TermsOf(const kube::Key& user, const v1::Hold& hold) {
  std::vector<std::string> terms = {view::Holds(user)};
  for (const std::string& name : hold.secret_names()) {
    terms.push_back(view::RefersTo(kube::kSecrets, {user.ns, name}));
  }
  for (const v1::Hold::Copy& copy : hold.copies()) {
    terms.push_back(view::RefersTo(kube::kSecrets, {user.ns, copy.secret_name()}));
  }
  for (const v1::Hold::Config& config : hold.configs()) {
    terms.push_back(
        view::RefersTo({config.reference().kind(), config.reference().name()}, user.ns));
  }
  return terms;
}

kube::Consumer ConsumerOf(const view::Pod& pod) {
  return {.kind = kube::kPods.kind,
          .name = pod.key.name,
          .role = kube::Consumer::Role::kPod,
          .created = pod.created,
          .references = pod.references,
          .held = pod.Held()};
}

void AddConsumer(const kube::Consumer& consumer, const kube::Key& user, v1::Hold& hold) {
  v1::Consumer& added = *hold.add_consumers();
  // People know a StatefulSet, and not its revisions.
  const bool is_revision = consumer.kind == "ControllerRevision" && !consumer.controller.empty();
  added.set_name(is_revision ? consumer.controller : consumer.Label());
  if (const auto found = consumer.held.find(user.name); found != consumer.held.end()) {
    added.set_username(found->second);
  }
  for (const manifest::Reference& reference : consumer.references) {
    *added.add_references() = ToProto(reference);
  }
  if (consumer.role == kube::Consumer::Role::kPod) {
    *added.mutable_create_time() = rpc::ToProto(consumer.created);
  }
}

// The consumers of one namespace, under the terms that the cache would find them by.
class Consumers {
 public:
  explicit Consumers(std::string ns) : ns_(std::move(ns)) {}

  void Add(kube::Consumer consumer) {
    // An AMQPUser may read a password, but logs in as a user of its own.
    if (consumer.role == kube::Consumer::Role::kHistory || consumer.kind == kube::kAmqpUsers.kind) {
      return;
    }
    for (const auto& [user, username] : consumer.held) {
      index_.emplace(view::Holds({ns_, user}), all_.size());
    }
    for (const manifest::Reference& reference : consumer.references) {
      index_.emplace(view::RefersTo(reference, ns_), all_.size());
    }
    all_.push_back(std::move(consumer));
  }

  // Config that is newer than the cache may have been rendered from a credential.
  absl::Status CacheWhatTheyUse(Runtime& runtime) const {
    std::set<manifest::Reference> uncached;
    for (const kube::Consumer& consumer : all_) {
      for (const manifest::Reference& reference : consumer.references) {
        if (!CacheOf(runtime, reference).Get({ns_, reference.name})) uncached.insert(reference);
      }
    }
    for (const manifest::Reference& reference : uncached) {
      const absl::Status read = CacheOf(runtime, reference).Refresh({ns_, reference.name}).status();
      const bool no_object_has_such_a_name = absl::IsInvalidArgument(read);
      if (!no_object_has_such_a_name)
        RETURN_IF_ERROR(WithContext(read, "reading " + reference.name));
    }
    return absl::OkStatus();
  }

  // Adds those that mention the AMQPUser, or any object in the hold.
  v1::Hold AddTo(v1::Hold hold, const HoldQuery& query) const {
    const kube::Key& user = query.user;
    std::set<size_t> found;
    for (const std::string& term : TermsOf(user, hold)) {
      for (auto [each, end] = index_.equal_range(term); each != end; ++each) {
        const kube::Consumer& consumer = all_[each->second];
        const bool is_own_server =
            consumer.kind == kube::kAmqpServers.kind &&
            std::ranges::count(query.servers, kube::Key{ns_, consumer.name}) > 0;
        if (!is_own_server) found.insert(each->second);
      }
    }
    for (const size_t i : found) AddConsumer(all_[i], user, hold);
    return hold;
  }

 private:
  std::string ns_;
  std::vector<kube::Consumer> all_;
  std::multimap<std::string, size_t> index_;
};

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

absl::StatusOr<Consumers> ListConsumers(Runtime& runtime, const Scope& scope) {
  Consumers consumers(scope.ns);
  const auto add = [&](kube::Consumer consumer) { consumers.Add(std::move(consumer)); };
  if (scope.with_templates) {
    RETURN_IF_ERROR(kube::ForEachWorkload(runtime.client(), {.ns = scope.ns}, add));
  }
  const std::string selector = scope.node.empty() ? "" : "spec.nodeName=" + scope.node;
  RETURN_IF_ERROR(
      kube::ForEachPod(runtime.client(), {.ns = scope.ns, .field_selector = selector}, add));
  RETURN_IF_ERROR(consumers.CacheWhatTheyUse(runtime));
  return consumers;
}

// Workloads that no list shows: those that are being written, and the saved pods and backups from
// which one would be brought back.
void AddUnwritten(Runtime& runtime, const kube::Key& user, v1::Hold& hold) {
  for (const std::string& secret : hold.secret_names()) {
    for (const std::string& holder : runtime.credential_claims().HoldersOf({user.ns, secret})) {
      v1::Consumer& added = *hold.add_consumers();
      added.set_name(holder);
      *added.add_references() = ToProto({kube::kSecrets.kind, secret});
    }
  }
  for (const auto& secret : runtime.secrets().Find(view::SavedHold{user, hold.username()}.Term())) {
    v1::Consumer& added = *hold.add_consumers();
    added.set_name("Secret/" + secret->key.name);
    added.set_username(hold.username());
    added.set_saved_pod(true);
  }
}

struct Question {
  v1::Hold hold;
  absl::StatusOr<Holders>* answer;
};

absl::StatusOr<v1::FindHoldersResponse> Call(const Service& service,
                                             std::span<const Question> questions) {
  v1::FindHoldersRequest request;
  for (const Question& question : questions) *request.add_holds() = question.hold;
  return rpc::AnsweringAll(questions.size(), &v1::FindHoldersResponse::results_size,
                           service.Call(&v1::Identities::Stub::FindHolders, request));
}

// In one call if they fit. A hold that is too large by itself fails alone.
void AskTogether(const Service& service, std::span<const Question> questions) {
  for (rpc::BatchLimit limit; !questions.empty();) {
    const std::span<const Question> part = questions.first(limit.Of(questions.size()));
    const absl::StatusOr<v1::FindHoldersResponse> response = Call(service, part);
    if (limit.Shrink(part.size(), response.status())) continue;
    limit.Grow();
    for (int i = 0; const Question& question : part) {
      if (response.ok()) {
        const auto& holders = response->results(i++).holders();
        *question.answer = Holders(holders.begin(), holders.end());
      } else {
        *question.answer = response.status();
      }
    }
    questions = questions.subspan(part.size());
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
    } else if (holds[i]->username().empty() && holds[i]->secret_names().empty()) {
      // A search for nothing would pass for the proof that nothing holds it.
      results[i] = absl::UnavailableError(
          "the plan does not say what could hold it; upgrade the amqp service");
    } else if (!holds[i]->consumers().empty() || !holds[i]->configs().empty()) {
      questions.push_back({*std::move(holds[i]), &results[i]});
    }
  }
  if (!questions.empty()) AskTogether(service, questions);
  return results;
}

}  // namespace

HoldQuery QueryFor(const view::AmqpUser& user, const OwnSecrets& secrets, const v1::Hold& hold) {
  HoldQuery query{.user = user.key, .servers = user.Servers(), .node = NodeOf(user), .hold = hold};
  if (hold.username().empty()) return query;
  for (const SecretPtr& secret : secrets.copies) {
    v1::Hold::Copy& copy = *query.hold.add_copies();
    copy.set_secret_name(secret->key.name);
    copy.set_username(UsernameIn(*secret));
    copy.set_source(secret->Mark(marks::kCopyOf));
    if (const auto changed = ChangedAt(*secret)) {
      *copy.mutable_change_time() = rpc::ToProto(*changed);
    }
  }
  return query;
}

std::vector<absl::StatusOr<Holders>> CachedHolders(Runtime& runtime, const Service& service,
                                                   const std::vector<HoldQuery>& queries) {
  std::vector<absl::StatusOr<v1::Hold>> holds;
  for (const HoldQuery& query : queries) {
    v1::Hold& hold = *holds.emplace_back(WithConfigs(runtime, query));
    std::set<std::shared_ptr<const view::Pod>> pods;
    for (const std::string& term : TermsOf(query.user, hold)) {
      std::ranges::copy(runtime.pods().Find(term), std::inserter(pods, pods.end()));
    }
    for (const auto& pod : pods) {
      if (!pod->finished) AddConsumer(ConsumerOf(*pod), query.user, hold);
    }
    AddUnwritten(runtime, query.user, hold);
  }
  return Ask(service, std::move(holds));
}

std::vector<absl::StatusOr<Holders>> LiveHolders(Runtime& runtime, const Service& service,
                                                 const std::vector<HoldQuery>& queries) {
  std::vector<absl::StatusOr<v1::Hold>> holds(queries.size());
  const std::vector<Scope> scopes = ScopesFor(queries);
  ParallelFor(scopes.size(), kReadWidth, [&](size_t s) {
    const absl::StatusOr<Consumers> consumers = ListConsumers(runtime, scopes[s]);
    for (const size_t i : scopes[s].queries) {
      if (consumers.ok()) {
        holds[i] = consumers->AddTo(WithConfigs(runtime, queries[i]), queries[i]);
        // A replacement may have deleted a workload since the cache was asked.
        AddUnwritten(runtime, queries[i].user, *holds[i]);
      } else {
        holds[i] = consumers.status();
      }
    }
  });
  return Ask(service, std::move(holds));
}

std::string NodeOf(const view::AmqpUser& user) {
  return std::string(user.Owner(kube::kConfiguredDaemonSets) ? user.Mark(marks::kNode) : "");
}

}  // namespace lockstep::gateway::identities
