// Ordinary edits of the built-in kinds, with client-side `kubectl apply` as the oracle.
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

constexpr const char* kPodTemplate = R"(
metadata: {labels: {app: NAME}, annotations: {note: a}}
spec:
  nodeSelector: {pool: none}
  tolerations: [{key: a, operator: Exists}]
  affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone}]}}
  securityContext: {runAsUser: 1000, seccompProfile: {type: Localhost, localhostProfile: a.json}}
  initContainers: [{name: init, image: "init:1"}]
  containers:
  - name: app
    image: "app:1"
    args: [serve]
    ports: [{name: http, containerPort: 80}]
    env:
    - {name: PLAIN, value: a}
    - {name: FIELD, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
    envFrom: [{configMapRef: {name: settings}}]
    resources: {requests: {cpu: 100m}, limits: {memory: 1Gi}}
    livenessProbe: {httpGet: {port: 80}, periodSeconds: 5}
    readinessProbe: {exec: {command: [check]}}
    lifecycle: {preStop: {httpGet: {port: 80}}}
  volumes:
  - {name: secret, secret: {secretName: tls}}
  - {name: scratch, emptyDir: {}}
)";

// Where one of several fields may be set: the path in a pod template, and what it becomes.
constexpr const char* kPodSwitches = R"(
- [/spec/containers/0/env/0, {name: PLAIN, valueFrom: {secretKeyRef: {name: s, key: k}}}]
- [/spec/containers/0/env/1, {name: FIELD, value: a}]
- [/spec/containers/0/env/1/valueFrom, {configMapKeyRef: {name: s, key: k}}]
- [/spec/containers/0/envFrom/0, {secretRef: {name: settings}}]
- [/spec/containers/0/livenessProbe, {tcpSocket: {port: 80}, periodSeconds: 5}]
- [/spec/containers/0/readinessProbe, {grpc: {port: 80}}]
- [/spec/containers/0/lifecycle/preStop, {sleep: {seconds: 5}}]
- [/spec/containers/0/ports/0/containerPort, 8080]
- [/spec/securityContext/seccompProfile, {type: RuntimeDefault}]
- [/spec/volumes/0, {name: secret, configMap: {name: tls}}]
- [/spec/volumes/1, {name: scratch, persistentVolumeClaim: {claimName: data}}]
)";

// For each manifest: where its pod template goes, and its own switches.
constexpr const char* kManifests = R"(
- template: /spec/template
  manifest: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 0, minReadySeconds: 3,
    selector: {matchLabels: {app: NAME}}}}
  switches: [[/spec/strategy, {type: Recreate}]]
- manifest: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 0, selector: &app {matchLabels: {app: NAME}},
    strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}},
    template: &small {metadata: {labels: {app: NAME}}, spec: {containers: [{name: app, image: "app:1"}]}}}}
  switches: [[/spec/strategy, {type: Recreate}], [/spec/strategy/rollingUpdate, {maxUnavailable: 2}]]
- manifest: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 0, selector: *app, template: *small,
    strategy: {type: Recreate}}}
  switches: [[/spec/strategy, {type: RollingUpdate}]]
- template: /spec/template
  manifest: {apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0, selector: *app, serviceName: a,
    podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},
    volumeClaimTemplates: [{metadata: {name: data},
                            spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
  switches: [[/spec/updateStrategy, {type: OnDelete}]]
- manifest: {apiVersion: apps/v1, kind: StatefulSet, spec: {replicas: 0, selector: *app, template: *small,
    updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}}}
  switches: [[/spec/updateStrategy, {type: OnDelete}]]
- template: /spec/template
  manifest: {apiVersion: apps/v1, kind: DaemonSet, spec: {selector: *app,
    updateStrategy: {rollingUpdate: {maxUnavailable: 2}}}}
  switches: [[/spec/updateStrategy, {type: OnDelete}],
             [/spec/updateStrategy/rollingUpdate, {maxUnavailable: 0, maxSurge: 1}]]
- template: /spec/template
  manifest: {apiVersion: apps/v1, kind: ReplicaSet, spec: {replicas: 0, selector: *app}}
- template: /spec/template
  manifest: {apiVersion: v1, kind: ReplicationController, spec: {replicas: 0, selector: {app: NAME}}}
- template: /spec/template
  manifest: {apiVersion: batch/v1, kind: Job, spec: {suspend: true, parallelism: 2, backoffLimit: 1,
    activeDeadlineSeconds: 600, template: {spec: {restartPolicy: Never}}}}
- template: /spec/jobTemplate/spec/template
  manifest: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@yearly", timeZone: Etc/UTC,
    concurrencyPolicy: Forbid, jobTemplate: {spec: {backoffLimit: 1, template: {spec: {restartPolicy: Never}}}}}}
- manifest: {apiVersion: v1, kind: Pod, spec: {activeDeadlineSeconds: 600, nodeSelector: {pool: none},
    automountServiceAccountToken: false, containers: [{name: app, image: "app:1", env: [{name: A, value: a}]}]}}
  switches: [[/spec/containers/0/image, "app:2"],
             [/spec/containers/0/env/0, {name: A, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]]
- manifest: {apiVersion: v1, kind: Service, spec: {selector: {app: a}, ports: &ports [{name: http, port: 80}],
    sessionAffinity: ClientIP, externalIPs: [192.0.2.1]}}
  switches: [[/spec/type, NodePort], [/spec/type, LoadBalancer], [/spec/sessionAffinity, None],
             [/spec/ports/0/port, 81], [/spec/ports/0/protocol, UDP], [/spec/clusterIP, None],
             [/spec, {type: ExternalName, externalName: example.com}]]
- manifest: {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, selector: {app: a}, ports: *ports,
    externalTrafficPolicy: Local, loadBalancerSourceRanges: [192.0.2.0/24]}}
  switches: [[/spec, {type: NodePort, ports: *ports}], [/spec, {type: ClusterIP, ports: *ports}],
             [/spec/externalTrafficPolicy, Cluster]]
- manifest: {apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: example.com}}
  switches: [[/spec, {ports: *ports}]]
- manifest: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {ingressClassName: a,
    defaultBackend: &backend {service: {name: a, port: {number: 80}}}, tls: [{secretName: tls}],
    rules: [{host: example.com, http: {paths: [{path: /, pathType: Prefix, backend: *backend}]}}]}}
  switches: [[/spec/defaultBackend/service/port, {name: http}],
             [/spec/defaultBackend, &bucket {resource: {apiGroup: example.com, kind: Bucket, name: a}}],
             [/spec/rules/0/http/paths/0/backend, *bucket]]
- manifest: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1, selector: *app,
    unhealthyPodEvictionPolicy: AlwaysAllow}}
  switches: [[/spec, {maxUnavailable: 1, selector: *app}],
             [/spec/selector, {matchExpressions: [{key: app, operator: Exists}]}]]
- manifest: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {minReplicas: 2, maxReplicas: 4,
    scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none},
    behavior: {scaleDown: {stabilizationWindowSeconds: 60}},
    metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]}}
  switches: [[/spec/metrics/0/resource/target, {type: AverageValue, averageValue: 500m}],
             [/spec/metrics/0, {type: Pods, pods: {metric: {name: m}, target: {type: AverageValue, averageValue: "1"}}}],
             [/spec/behavior, {scaleUp: {selectPolicy: Disabled}}]]
)";

struct Edit {
  std::string description;
  Json before;
  Json after;
};

class Edits {
 public:
  Edits() {
    for (const Json& row : Yaml(kManifests)) {
      const Json& manifest = row["manifest"];
      AddDrops(manifest, Json::json_pointer("/spec"), /*levels=*/1, WithTemplate(row));
      AddSwitches(WithTemplate(row), "", At(row, "switches"));
      if (!row.contains("template")) continue;
      const std::string pod = row["template"];
      AddSwitches(WithTemplate(row), pod, Yaml(kPodSwitches));
      // A template's blocks are the same in every kind, so only the first drops the deep ones.
      const int levels = manifest["kind"] == "Deployment" ? 4 : 1;
      AddDrops(WithTemplate(row), Json::json_pointer(pod + "/spec"), levels, WithTemplate(row));
    }
  }

  std::vector<Json> All(Json Edit::* side) const {
    std::vector<Json> manifests;
    manifests.reserve(by_name.size());
    for (const auto& [name, edit] : by_name) manifests.push_back(edit.*side);
    return manifests;
  }

  std::map<std::string, Edit> by_name;

 private:
  static Json WithTemplate(const Json& row) {
    Json manifest = row["manifest"];
    if (row.contains("template")) {
      manifest[Json::json_pointer(row["template"].get<std::string>())].merge_patch(
          Yaml(kPodTemplate));
    }
    return manifest;
  }

  void Add(const std::string& what, const Json& before, const Json& after) {
    const std::string name = absl::StrCat("e", 1000 + by_name.size());
    const auto named = [&](const Json& manifest) {
      return Named(Json::parse(absl::StrReplaceAll(DumpJson(manifest), {{"NAME", name}})), name);
    };
    by_name[name] = {StringAt(before, "kind") + ": " + what, named(before), named(after)};
  }

  void AddSwitches(const Json& manifest, const std::string& prefix, const Json& switches) {
    for (const Json& change : switches) {
      Json after = manifest;
      const std::string path = prefix + change[0].get<std::string>();
      after[Json::json_pointer(path)] = change[1];
      Add(absl::StrCat("set ", path, " to ", DumpJson(change[1])), manifest, after);
    }
  }

  // Drops from `manifest`, one at a time, what `shape` has below `parent`.
  void AddDrops(const Json& shape, const Json::json_pointer& parent, int levels,
                const Json& manifest) {
    if (levels == 0 || !shape[parent].is_structured()) return;
    for (const auto& member : shape[parent].items()) {
      const Json::json_pointer path = parent / member.key();
      // The pods of a workload with one replica would only cost time.
      if (member.key() == "replicas") continue;
      Add("drop " + path.to_string(), manifest,
          manifest.patch({{{"op", "remove"}, {"path", path.to_string()}}}));
      AddDrops(shape, path, levels - 1, manifest);
    }
  }
};

// The spec's values by their paths, without what the server allocates, draws or derives from the
// UID. A block that has become empty is left out, since a server-side apply removes it.
Json Comparable(const Json& object) {
  const Json all = At(object, "spec").flatten();
  Json fields = Json::object();
  for (const auto& [path, value] : all.items()) {
    const bool allocated = absl::StrContains(path, "/clusterIP") || path.ends_with("odePort") ||
                           path.ends_with("controller-uid") ||
                           AsString(value).starts_with("kube-api-access-");
    if (!value.is_null()) fields[path] = allocated && value != "None" ? Json("allocated") : value;
  }
  return fields;
}

std::map<std::string, Json> ByName(const Cluster& cluster, const std::vector<Json>& manifests) {
  std::set<std::string> kinds;
  for (const Json& manifest : manifests) kinds.insert(StringAt(manifest, "kind"));
  std::map<std::string, Json> objects;
  for (const std::string& kind : kinds) {
    for (const Json& object : cluster.List(kind)) objects[NameOf(object)] = object;
  }
  return objects;
}

using EditsTest = CliTest;

TEST_F(EditsTest, LockstepReachesWhatKubectlDoesAndReplacesOnlyWhereThatIsRefused) {
  const Edits edits;
  const Manifests before = edits.All(&Edit::before);
  const Manifests after = edits.All(&Edit::after);
  const Cluster oracle = AddNamespace("oracle");
  const Cluster from_kubectl = AddNamespace("kubectl");
  const Cluster from_lockstep = AddNamespace("lockstep");
  for (const Cluster& cluster : {oracle, from_kubectl}) {
    Kubectl({"apply", "-n", cluster.ns(), "-f", "-"}, AsText(before)).Checked();
  }
  Put(before, {"-n", from_lockstep.ns()}).output.Checked();
  const std::string accepted =
      Kubectl({"apply", "-n", oracle.ns(), "-f", "-", "-o", "name"}, AsText(after)).out;
  const std::map<std::string, Json> expected = ByName(oracle, before);

  for (const Cluster& cluster : {from_lockstep, from_kubectl}) {
    const std::map<std::string, Json> old = ByName(cluster, before);
    const Args flags = {"-n", cluster.ns(), "--allow-replace"};
    const Applied predicted = Run("diff", after, flags);
    const Applied applied = Put(after, flags);
    const Applied again = Put(after, flags);
    const std::map<std::string, Json> reached = ByName(cluster, before);
    std::map<std::string, int> outcomes;
    for (size_t i = 0; const auto& [name, edit] : edits.by_name) {
      SCOPED_TRACE(absl::StrCat(cluster.ns(), ", ", edit.description, ": ", applied.message(i)));
      const std::string& outcome = StringAt(applied.object(i), "outcome");
      ++outcomes[outcome];
      EXPECT_EQ(predicted.object(i)["outcome"], outcome);
      EXPECT_EQ(again.object(i++)["outcome"], outcome == "failed" ? "failed" : "unchanged");
      EXPECT_EQ(UidOf(reached.at(name)) != UidOf(old.at(name)), outcome == "replaced");
      if (absl::StrContains(accepted, "/" + name + "\n")) {
        EXPECT_THAT(outcome, ::testing::AnyOf("updated", "unchanged"));
        EXPECT_EQ(Json::diff(Comparable(expected.at(name)), Comparable(reached.at(name))),
                  Json::array());
        continue;
      }
      // Where kubectl gives up, the manifest is invalid, or the result is as if it were new.
      const http::Response fresh =
          Request("POST", Path(StringAt(edit.after, "kind")) + "?dryRun=All", DumpJson(edit.after));
      const Json& target = fresh.status == 201 ? Json::parse(fresh.body) : old.at(name);
      EXPECT_EQ(outcome == "failed", fresh.status != 201);
      EXPECT_EQ(Json::diff(Comparable(target), Comparable(reached.at(name))), Json::array());
    }
    std::cout << cluster.ns() << ": " << DumpJson(outcomes) << "\n";
    EXPECT_GT(outcomes["updated"], 100);
    EXPECT_GT(outcomes["replaced"], 10);
  }
}

}  // namespace
}  // namespace lockstep::e2e
