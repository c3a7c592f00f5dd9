// The rules that hold at every moment.

#include "tests/e2e/faults_fixture/checker.h"

#include <limits>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/marks.h"
#include "lib/manifest/references.h"

namespace lockstep::e2e {
namespace {

constexpr size_t kBudget = 1;
constexpr Revision kNever = std::numeric_limits<Revision>::max();

struct Life {
  const Json* object;
  Revision from;
  Revision until = kNever;
};

const std::string& NamespaceOf(const Json& object) {
  return StringAt(object, "metadata", "namespace");
}

bool HasEnded(const Sighting& sighting) {
  const std::string& phase = StringAt(sighting.object, "status", "phase");
  return sighting.gone || phase == "Succeeded" || phase == "Failed";
}

// By UID. Where a broken watch leaves doubt, `longest` says which way to settle it.
std::map<std::string, Life> Lives(const std::vector<Sighting>& sightings, bool longest) {
  std::map<std::string, Life> lives;
  for (const Sighting& each : sightings) {
    const Life born{&each.object, longest ? each.earliest : each.latest};
    Life& life = lives.try_emplace(UidOf(each.object), born).first->second;
    if (HasEnded(each)) life.until = std::min(life.until, longest ? each.latest : each.earliest);
  }
  return lives;
}

Json ForeignUserOn(const Broker& broker) {
  return Json::array({broker.Get(absl::StrCat("users/", kForeign)),
                      broker.Get(absl::StrCat("users/", kForeign, "/permissions"))});
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Violation& violation) {
  return stream << "\n[" << violation.rule << "] " << violation.name_space << " "
                << violation.detail;
}

Checker::Checker(const std::string& prefix, std::vector<Broker> brokers)
    : prefix_(prefix), brokers_(std::move(brokers)) {
  for (const char* kind : {"Pod", "Secret", "ConfigMap", "Event", "AMQPServer", "AMQPUser",
                           "ConfiguredDaemonSet", "ManifestSet"}) {
    histories_.try_emplace(kind, kind, prefix);
  }
  const Json state = Sandbox::Get().State();
  for (const Json& process : state["processes"]) {
    const std::string& log = StringAt(process, "log");
    log_offsets_[log] = std::filesystem::exists(log) ? std::filesystem::file_size(log) : 0;
  }
  PlantUsers();
}

void Checker::PlantUsers() {
  foreign_users_.clear();
  for (const Broker& broker : brokers_) {
    broker.Put(absl::StrCat("users/", kForeign), {{"password", "its-own"}, {"tags", ""}});
    broker.Put(absl::StrCat("permissions/%2F/", kForeign),
               {{"configure", ""}, {"write", ""}, {"read", ".*"}});
    foreign_users_.push_back(ForeignUserOn(broker));
  }
}

void Checker::PlantIn(const Cluster& cluster) {
  foreign_secrets_.push_back(cluster.ApplyObject(
      {{"apiVersion", "v1"},
       {"kind", "Secret"},
       {"metadata",
        {{"name", kForeign},
         {"labels", {{marks::kSet, "agent"}}},
         {"annotations", {{marks::kNode, "departed"}, {marks::kVersionOf, "conf"}}}}},
       {"immutable", true}}));
}

void Checker::Excuse(absl::FunctionRef<void()> outage) {
  CheckLogins();
  CheckForeign();
  const Revision from = CurrentRevision();
  outage();
  outages_.emplace_back(from, CurrentRevision());
  logins_since_ = Mark();
  PlantUsers();
}

Violations Checker::Finish() {
  for (auto& [kind, history] : histories_) history.RequestStop();
  Sightings seen;
  for (auto& [kind, history] : histories_) seen[kind] = history.Finish();
  CheckLogins();
  CheckConfigs(seen);
  CheckNodes(seen["Pod"]);
  CheckForeign();
  CheckSecrecy(seen);
  return violations_;
}

void Checker::CheckLogins() {
  for (const Login& login : logins_since_.Logins("refused")) {
    if (!login.name_space.starts_with(prefix_)) continue;
    violations_.push_back({kRefusedLogin, login.name_space, ::testing::PrintToString(login)});
  }
}

// One object must span the pod's whole life, so a config that came back was still missing.
void Checker::CheckConfigs(Sightings& seen) {
  std::map<std::pair<std::string, manifest::Reference>, std::vector<Life>> configs;
  for (const char* kind : {"Secret", "ConfigMap"}) {
    for (const auto& [uid, life] : Lives(seen[kind], /*longest=*/true)) {
      configs[{NamespaceOf(*life.object), {kind, NameOf(*life.object)}}].push_back(life);
    }
  }
  for (const auto& [uid, pod] : Lives(seen["Pod"], /*longest=*/false)) {
    for (const manifest::Reference& reference : manifest::References(*pod.object)) {
      const auto spans = [&](const Life& config) {
        return config.from <= pod.from && config.until >= pod.until;
      };
      if (reference.name == "kube-root-ca.crt" ||
          std::ranges::any_of(configs[{NamespaceOf(*pod.object), reference}], spans)) {
        continue;
      }
      violations_.push_back({kMissingConfig, NamespaceOf(*pod.object),
                             absl::StrCat(NameOf(*pod.object), " lacked ", reference.name)});
    }
  }
}

// A node uses up the budget from the deletion of its Ready pod until it has another.
void Checker::CheckNodes(const std::vector<Sighting>& pods) {
  struct Fleet {
    // From node to UIDs.
    std::map<std::string, std::set<std::string>> pods;
    std::set<std::string> taken_down;
  };
  std::map<std::pair<std::string, std::string>, Fleet> fleets;
  std::set<std::string> ready;
  for (const Sighting& each : pods) {
    const Json& pod = each.object;
    const Json& labels = At(pod, "metadata", "labels");
    const bool is_old = labels.contains(kOldPodOf);
    const std::string& node = is_old ? StringAt(pod, "spec", "nodeName")
                                     : StringAt(pod, "metadata", "annotations", marks::kNode);
    if (node.empty() || pod["spec"]["restartPolicy"] != "Always") continue;
    Fleet& fleet = fleets[{NamespaceOf(pod), StringAt(labels, is_old ? kOldPodOf : marks::kSet)}];
    if (HasEnded(each)) {
      fleet.pods[node].erase(UidOf(pod));
    } else if (fleet.pods[node].insert(UidOf(pod)).second && fleet.pods[node].size() > 1) {
      violations_.push_back({kTwoPods, NamespaceOf(pod), node});
    }

    if (!each.gone && IsReady(pod)) {
      ready.insert(UidOf(pod));
      fleet.taken_down.erase(node);
      continue;
    }
    const bool was_ready = ready.erase(UidOf(pod)) > 0;
    const bool deleted = each.gone || pod["metadata"].contains("deletionTimestamp");
    const bool excused = std::ranges::any_of(outages_, [&](const auto& outage) {
      return outage.first <= each.latest && each.earliest <= outage.second;
    });
    // A list does not tell in which order things happened.
    if (each.earliest != each.latest || excused) fleet.taken_down.clear();
    const bool leaves = std::prev(leaving_.upper_bound(each.earliest))->second == node;
    if (!was_ready || !deleted || excused || leaves) continue;
    if (each.earliest == each.latest) fleet.taken_down.insert(node);
    if (fleet.taken_down.size() > kBudget) {
      violations_.push_back({kOverBudget, NamespaceOf(pod),
                             absl::StrCat(absl::StrJoin(fleet.taken_down, " and "),
                                          " were down at revision ", each.latest)});
    }
  }
}

void Checker::CheckForeign() {
  for (size_t i = 0; i < brokers_.size(); ++i) {
    if (ForeignUserOn(brokers_[i]) == foreign_users_[i]) continue;
    violations_.push_back({kForeignTouched, "", "the user on " + brokers_[i].address});
  }
  for (const Json& secret : foreign_secrets_) {
    if (Cluster(NamespaceOf(secret)).Get("Secret", kForeign) == secret) continue;
    violations_.push_back({kForeignTouched, NamespaceOf(secret), "the Secret"});
  }
}

void Checker::CheckSecrecy(Sightings& seen) {
  std::set<std::string> secrets;
  for (const Sighting& each : seen["Secret"]) {
    for (const char* key : {"password", "naming-key"}) {
      const std::string& encoded = StringAt(each.object, "data", key);
      std::string plain;
      if (!encoded.empty() && absl::Base64Unescape(encoded, &plain)) {
        secrets.insert({encoded, plain});
      }
    }
  }

  StringMap texts;
  for (const auto& [kind, sightings] : seen) {
    std::set<std::string> parts;
    for (const Sighting& each : sightings) {
      for (const char* part : {"metadata", "status", "message"}) {
        parts.insert(DumpJson(At(each.object, part)));
      }
    }
    texts["a " + kind] = absl::StrJoin(parts, "\n");
  }
  const Json state = Sandbox::Get().State();
  for (const auto& [name, process] : state["processes"].items()) {
    if (!process.contains("metrics_url")) continue;
    const std::string& log = StringAt(process, "log");
    texts["the log of " + name] = ReadText(log, log_offsets_[log]);
    if (process["state"] == "running") texts["a metric of " + name] = Sandbox::Get().Metrics(name);
  }

  for (const auto& [place, text] : texts) {
    const auto shown = [&](const std::string& secret) { return absl::StrContains(text, secret); };
    if (std::ranges::any_of(secrets, shown)) violations_.push_back({kSecretShown, "", place});
  }
}

}  // namespace lockstep::e2e
