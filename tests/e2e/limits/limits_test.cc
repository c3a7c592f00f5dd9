// Goes past each limit in docs/guarantees.md, against the real programs. Time is capped as CPU
// time, which does not depend on what else the machine is doing.

#include <grpcpp/grpcpp.h>
#include <sys/resource.h>

#include <future>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "lib/rpc/client.h"
#include "lib/rpc/wire.h"
#include "lockstep/amqp/v1/identities.grpc.pb.h"
#include "lockstep/naming/v1/naming.grpc.pb.h"
#include "lockstep/nodes/v1/inventory.grpc.pb.h"
#include "tests/e2e/harness/fixture.h"
#include "tests/e2e/harness/proxy.h"

namespace lockstep::e2e {
namespace {

using amqp::v1::Identities;
using naming::v1::Naming;
using nodes::v1::Inventory;
using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr size_t kMiB = size_t{1} << 20;
// The chart's memory limit for a service.
constexpr size_t kMemoryCap = 512 * kMiB;
constexpr rlim_t kCpuSecondsCap = 20;
const std::vector<std::string> kServices = {"naming", "amqp", "nodes"};

std::string Repeated(std::string_view text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

std::string TinyValues(size_t count) { return "[" + Repeated("{},", count - 1) + "{}]"; }

class ServiceLimits : public E2eTest {
 protected:
  ServiceLimits() : E2eTest(kServices) {}

  void SetUp() override {
    E2eTest::SetUp();
    for (const std::string& service : kServices) {
      sandbox().Restart(service);
      const rlimit cpu{kCpuSecondsCap, kCpuSecondsCap};
      // Only protects the machine, since it counts the unused parts of threads' stacks too.
      const rlimit data{8 * kMemoryCap, 8 * kMemoryCap};
      ASSERT_EQ(prlimit(Pid(service), RLIMIT_CPU, &cpu, nullptr), 0);
      ASSERT_EQ(prlimit(Pid(service), RLIMIT_DATA, &data, nullptr), 0);
    }
  }

  // The fixture fails the test if a service has ended.
  void TearDown() override {
    for (const std::string& service : kServices) {
      const std::string status = ReadText(absl::StrCat("/proc/", Pid(service), "/status"));
      const size_t peak = std::stoul(status.substr(status.find("VmHWM:") + 6)) * 1024;
      RecordProperty(service + "_peak_mib", static_cast<int>(peak / kMiB));
      EXPECT_LT(peak / kMiB, kMemoryCap / kMiB) << service;
    }
    E2eTest::TearDown();
  }

  static pid_t Pid(const std::string& service) { return sandbox().Process(service).at("pid"); }

  template <typename Service>
  static std::unique_ptr<typename Service::Stub> Dial(const std::string& service) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(rpc::kMaxMessageBytes);
    return Service::NewStub(grpc::CreateCustomChannel(
        sandbox().Address(service), grpc::InsecureChannelCredentials(), arguments));
  }

  // The outcome as "CODE: message".
  template <typename Stub, typename Request, typename Response>
  static std::string Call(const std::unique_ptr<Stub>& stub,
                          grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                       Response*),
                          const Request& request, Response* response = nullptr) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + Patience()));
    Response unread;
    const grpc::Status status =
        (*stub.*method)(&context, request, response == nullptr ? &unread : response);
    return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message())
        .ToString();
  }

  static std::vector<std::string> AtOnce(int count, const std::function<std::string()>& call) {
    std::vector<std::future<std::string>> calls(count);
    for (auto& each : calls) each = std::async(std::launch::async, call);
    std::vector<std::string> outcomes;
    outcomes.reserve(calls.size());
    for (auto& each : calls) outcomes.push_back(each.get());
    return outcomes;
  }

  static naming::v1::RenderRequest Rendering(const std::string& text, int contexts = 1,
                                             const std::string& context = "{}") {
    naming::v1::RenderRequest request;
    request.add_templates()->set_text(text);
    while (request.contexts_size() < contexts) request.add_contexts(context);
    return request;
  }

  // The call's outcome, and then the first context's error.
  static std::string Render(const naming::v1::RenderRequest& request) {
    naming::v1::RenderResponse response;
    const std::string outcome =
        Call(Dial<Naming>("naming"), &Naming::Stub::Render, request, &response);
    return response.renderings().empty() ? outcome
                                         : outcome + response.renderings(0).error().message();
  }

  static amqp::v1::CheckBrokerRequest Checking(const std::string& url) {
    amqp::v1::CheckBrokerRequest request;
    request.mutable_broker()->mutable_management()->set_url(url);
    request.mutable_broker()->mutable_management()->set_username("admin");
    return request;
  }

  // A plan that reads all users from `broker`, which gives `list` for each of its lists.
  static amqp::v1::PlanCredentialsRequest Planning(HttpProxy& broker, const std::string& list) {
    broker.Intercept([=](const ProxiedRequest& request) {
      const bool is_list = !request.path.ends_with("/whoami");
      return Fault{.status = 200, .body = is_list ? list : R"({"name":"","tags":"administrator"})"};
    });
    amqp::v1::PlanCredentialsRequest request;
    *request.mutable_broker() = Checking(broker.url()).broker();
    request.mutable_broker()->mutable_amqp()->add_hosts("127.0.0.1:5672");
    request.set_installation("test");
    request.set_read_all(true);
    return request;
  }

  static void Feed(const std::unique_ptr<Inventory::Stub>& stub, const std::string& node) {
    nodes::v1::FeedRequest snapshot;
    snapshot.add_updated()->set_name(node);
    snapshot.set_complete(true);
    grpc::ClientContext context;
    nodes::v1::FeedResponse response;
    const auto writer = stub->Feed(&context, &response);
    writer->WriteLast(snapshot, {});
    ASSERT_TRUE(writer->Finish().ok());
  }
};

auto Refused(std::string_view code, std::string_view why) {
  return AllOf(StartsWith(std::string(code)), HasSubstr(std::string(why)));
}

TEST_F(ServiceLimits, MessageSize) {
  const std::string large(64 * kMiB, 'x');
  const auto too_large = Refused("RESOURCE_EXHAUSTED", "larger than max");
  nodes::v1::GetNodeRequest node;
  node.set_name(large);
  EXPECT_THAT(Call(Dial<Inventory>("nodes"), &Inventory::Stub::GetNode, node), too_large);
  EXPECT_THAT(Call(Dial<Identities>("amqp"), &Identities::Stub::CheckBroker, Checking(large)),
              too_large);
  EXPECT_THAT(Render(Rendering(large)), too_large);
  EXPECT_EQ(Render(Rendering("x", 63, "{}" + std::string(kMiB, ' '))), "OK");
}

TEST_F(ServiceLimits, BatchSize) {
  EXPECT_EQ(Render(Rendering("x", 10'000)), "OK");
  EXPECT_THAT(Render(Rendering("x", 10'001)), Refused("INVALID_ARGUMENT", "at most 10"));
  nodes::v1::PlanNodesRequest plan;
  while (plan.instances_size() <= 10'000) plan.add_instances();
  EXPECT_THAT(Call(Dial<Inventory>("nodes"), &Inventory::Stub::PlanNodes, plan),
              Refused("INVALID_ARGUMENT", "at most 10000"));
  amqp::v1::EnsureUsersRequest ensure;
  while (ensure.users_size() <= 20'000) ensure.add_users();
  EXPECT_THAT(Call(Dial<Identities>("amqp"), &Identities::Stub::EnsureUsers, ensure),
              Refused("INVALID_ARGUMENT", "at most 20000"));
}

TEST_F(ServiceLimits, TemplateSizeWorkAndOutput) {
  const auto loop = [](std::string_view body) {
    return absl::StrCat("{% for i in range(50000) %}", body, "{% endfor %}");
  };
  const std::pair<std::string, std::string> cases[] = {
      {std::string(kMiB + 1, 'x'), "1 MiB"},
      {loop(loop(loop(""))), "too much work"},
      {loop(std::string(1000, 'x')), "larger than 1 MiB"},
      {R"({% set s = "x" %})" + loop("{% set s = s + s %}"), "too large"},
      {"{{ range(4000000000) }}", "too large"},
      {"{{" + std::string(500'000, '('), "too long"},
      {Repeated("{% if 1 %}", 50'000), "too deeply"}};
  for (const auto& [text, why] : cases) EXPECT_THAT(Render(Rendering(text)), HasSubstr(why));
  EXPECT_THAT(Render(Rendering(std::string(kMiB, 'x'), 10'000)),
              Refused("RESOURCE_EXHAUSTED", "48 MiB"));
}

TEST_F(ServiceLimits, JsonNesting) {
  EXPECT_THAT(Render(Rendering("x", 1, std::string(kMiB, '['))), HasSubstr("deep"));
}

auto TooHeavy() { return Refused("RESOURCE_EXHAUSTED", "needs more than 160 MiB"); }

// Each is well within the limit on a message, and would take gigabytes once parsed.
TEST_F(ServiceLimits, MillionsOfTinyValues) {
  amqp::v1::PlanCredentialsRequest plan;
  // One identity, with empty credentials. As messages they would exhaust this program too.
  plan.GetReflection()->MutableUnknownFields(&plan)->AddLengthDelimited(
      amqp::v1::PlanCredentialsRequest::kIdentitiesFieldNumber,
      Repeated(std::string_view("\x6a\0", 2), 10'000'000));
  EXPECT_THAT(Call(Dial<Identities>("amqp"), &Identities::Stub::PlanCredentials, plan), TooHeavy());
  EXPECT_THAT(Render(Rendering("x", 1, R"({"a":)" + TinyValues(10'000'000) + "}")), TooHeavy());

  naming::v1::RenderRequest sums;
  const std::string sum = "{{" + Repeated("a+", 200) + "a}}";
  while (sums.templates_size() < 50) sums.add_templates()->set_text(Repeated(sum, 400));
  EXPECT_THAT(Render(sums), TooHeavy());
}

// Each request is small, and each of its items would repeat a megabyte of it.
TEST_F(ServiceLimits, ResponsesThatMultiplyTheirRequest) {
  const std::string large(kMiB, 'x');
  const Json pod = {{"spec", {{"containers", {{{"name", "a"}, {"image", large}}}}}}};
  const auto nodes = Dial<Inventory>("nodes");
  nodes::v1::PlaceNodesRequest place;
  place.set_spec(DumpJson({{"template", pod}}));
  while (place.nodes_size() < 1000) place.add_nodes("node");
  Feed(nodes, "node");
  EXPECT_THAT(Call(nodes, &Inventory::Stub::PlaceNodes, place), TooHeavy());

  nodes::v1::PlanNodesRequest drains;
  drains.mutable_set()->set_spec(
      DumpJson({{"drain", {{"jobTemplate", {{"spec", {{"template", pod}}}}}}}}));
  drains.mutable_set()->set_deleting(true);
  while (drains.instances_size() < 1000) {
    nodes::v1::Instance& instance = *drains.add_instances();
    instance.mutable_fit()->set_node_uid("uid");
    instance.set_has_configs(true);
  }
  EXPECT_THAT(Call(nodes, &Inventory::Stub::PlanNodes, drains), TooHeavy());

  naming::v1::PrepareRequest prepare;
  (*(*prepare.mutable_credentials())["a"].mutable_data())["host"] = large;
  while (prepare.manifests_size() < 1000) {
    const Json metadata = {{"name", absl::StrCat("c", prepare.manifests_size())},
                           {"annotations", {{"lockstep.dev/template", "true"}}}};
    prepare.add_manifests(DumpJson(
        {{"kind", "ConfigMap"}, {"metadata", metadata}, {"data", {{"a", "{{amqp.a.host}}"}}}}));
  }
  EXPECT_THAT(Call(Dial<Naming>("naming"), &Naming::Stub::Prepare, prepare), TooHeavy());

  naming::v1::DecideRequest decide;
  decide.mutable_policy()->set_field_manager("test");
  Json wanted = {{"kind", "Thing"}};
  for (int i = 0; i < 1000; ++i) wanted[large][absl::StrCat(i)] = i;
  decide.set_wanted(DumpJson(wanted));
  decide.set_predecessor(R"({"kind": "Thing"})");
  EXPECT_THAT(Call(Dial<Naming>("naming"), &Naming::Stub::Decide, decide), TooHeavy());

  HttpProxy broker("http://127.0.0.1:0");
  amqp::v1::PlanCredentialsRequest issue = Planning(broker, "[]");
  issue.mutable_broker()->mutable_amqp()->set_tls(true);
  issue.mutable_broker()->mutable_amqp()->mutable_trust()->set_ca_pem(large);
  while (issue.identities_size() < 1000) {
    amqp::v1::Identity& identity = *issue.add_identities();
    identity.set_name(absl::StrCat("user-", issue.identities_size()));
    identity.set_uid(identity.name());
    identity.set_user(identity.name());
  }
  EXPECT_THAT(Call(Dial<Identities>("amqp"), &Identities::Stub::PlanCredentials, issue),
              TooHeavy());
}

TEST_F(ServiceLimits, BrokerReplies) {
  HttpProxy broker("http://127.0.0.1:0");
  const auto check = [&](const std::string& reply) {
    broker.Intercept([=](const ProxiedRequest&) { return Fault{.status = 200, .body = reply}; });
    return Call(Dial<Identities>("amqp"), &Identities::Stub::CheckBroker, Checking(broker.url()));
  };
  EXPECT_THAT(check(std::string(8 * kMiB + 1, ' ')), HasSubstr("the reply is larger than"));
  EXPECT_THAT(check(TinyValues(2'000'000)), HasSubstr("the reply has too many values"));
  EXPECT_THAT(check(std::string(50'000, '[')), HasSubstr("not as RabbitMQ does"));

  const auto list = [&](const std::string& reply) {
    return Call(Dial<Identities>("amqp"), &Identities::Stub::PlanCredentials,
                Planning(broker, reply));
  };
  EXPECT_EQ(list("[]" + std::string(9 * kMiB, ' ')), "OK");
  EXPECT_THAT(list(std::string(64 * kMiB + 1, ' ')), HasSubstr("the reply is larger than"));
  EXPECT_THAT(list(TinyValues(10'000'000)), TooHeavy());
}

TEST_F(ServiceLimits, TooManyCallsAreRefusedAndTheServiceRecovers) {
  HttpProxy broker("http://127.0.0.1:0");
  broker.Intercept([](const ProxiedRequest&) { return Fault{.delay = absl::InfiniteDuration()}; });
  const auto stub = Dial<Identities>("amqp");
  const amqp::v1::CheckBrokerRequest request = Checking(broker.url());
  // The broker keeps every call waiting until one has been refused.
  const std::vector<std::string> outcomes = AtOnce(200, [&] {
    std::string outcome = Call(stub, &Identities::Stub::CheckBroker, request);
    broker.Intercept([](const ProxiedRequest&) { return Fault{.status = 401}; });
    broker.CutConnections();
    return outcome;
  });
  EXPECT_THAT(outcomes, Contains(StartsWith("RESOURCE_EXHAUSTED")));
  Eventually("it serves again", [&] {
    return Call(stub, &Identities::Stub::CheckBroker, request).starts_with("FAILED_PRECONDITION");
  });
}

// Whether any is refused depends on how they overlap. What must hold is the cap on memory.
TEST_F(ServiceLimits, ManyLargeRequestsStayWithinMemory) {
  const naming::v1::RenderRequest request = Rendering("x", 30, "{}" + std::string(kMiB, ' '));
  EXPECT_THAT(AtOnce(24, [&] { return Render(request); }),
              Each(AnyOf("OK", StartsWith("RESOURCE_EXHAUSTED"))));
  Eventually("it serves again", [&] { return Render(request) == "OK"; });
}

TEST_F(ServiceLimits, ManyLargeResponsesStayWithinMemory) {
  const naming::v1::RenderRequest request =
      Rendering("{% for i in range(1000) %}" + std::string(100, 'x') + "{% endfor %}", 450);
  EXPECT_THAT(AtOnce(24, [&] { return Render(request); }),
              Each(AnyOf("OK", StartsWith("RESOURCE_EXHAUSTED"))));
  Eventually("it serves again", [&] { return Render(request) == "OK"; });
}

TEST_F(ServiceLimits, HeldBytesAreBounded) {
  HttpProxy broker("http://127.0.0.1:0");
  broker.Intercept([](const ProxiedRequest&) { return Fault{.delay = absl::InfiniteDuration()}; });
  amqp::v1::EnsureUsersRequest request;
  *request.mutable_broker() = Checking(broker.url()).broker();
  // Commas count as values, so this weighs more than half of what all calls may hold.
  request.add_users()->set_username(std::string(kMiB, ','));
  const auto stub = Dial<Identities>("amqp");
  const auto ensure = [&] { return Call(stub, &Identities::Stub::EnsureUsers, request); };
  std::future<std::string> first = std::async(std::launch::async, ensure);
  Eventually("the first call waits for the broker", [&] { return !broker.Requests().empty(); });
  broker.Intercept([](const ProxiedRequest&) { return Fault{.status = 401}; });
  EXPECT_THAT(ensure(), Refused("RESOURCE_EXHAUSTED", "hold too much"));

  // To the gateway it is a passing fault, like a replica that does not answer.
  const auto gateway =
      rpc::Client<Identities>::Make({.service = "amqp",
                                     .address = sandbox().Address("amqp"),
                                     .credentials = grpc::InsecureChannelCredentials()});
  EXPECT_THAT(
      gateway->Call(&Identities::Stub::EnsureUsers, request, Patience()).status().ToString(),
      Refused("UNAVAILABLE", "is overloaded"));

  broker.CutConnections();
  first.wait();
  EXPECT_THAT(ensure(), StartsWith("FAILED_PRECONDITION"));
}

class ManifestLimits : public E2eTest {
 protected:
  ManifestLimits() : E2eTest({"apiserver"}) {}

  // What `lockstep apply` says of a valid manifest followed by `text`, none of which it may apply.
  std::string Refusal(const std::string& text) {
    const Output output = RunCommand(
        {"prlimit", absl::StrCat("--data=", kMemoryCap), absl::StrCat("--cpu=", kCpuSecondsCap),
         "lockstep", "apply", "--kubeconfig", kubeconfig(), "--set", "all", "-f", "-"},
        {.input = ConfigMap("first") + text});
    EXPECT_EQ(output.exit_code, 1) << output;
    EXPECT_FALSE(Exists("ConfigMap", "first"));
    return output.out + output.err;
  }

  static std::string ConfigMap(std::string_view name) {
    return absl::StrCat("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ", name, "}\n---\n");
  }
};

TEST_F(ManifestLimits, SizeNestingAliasesAndCount) {
  EXPECT_THAT(Refusal("a: " + std::string(64 * kMiB, 'x')), HasSubstr("larger than"));
  EXPECT_THAT(Refusal(std::string(kMiB, '[')), HasSubstr("nests deeper"));
  std::string doubling = "a0: &a0 [x, x]\n";
  for (int i = 1; i < 60; ++i) {
    absl::StrAppendFormat(&doubling, "a%d: &a%d [*a%d, *a%d]\n", i, i, i - 1, i - 1);
  }
  EXPECT_THAT(Refusal(doubling), HasSubstr("aliases expand"));
  EXPECT_THAT(Refusal(TinyValues(10'000'000)), HasSubstr("more than 1000000 values"));
  std::string many;
  for (int i = 0; i < 10'000; ++i) many += ConfigMap(absl::StrCat("c", i));
  EXPECT_THAT(Refusal(many), HasSubstr("at most 10"));
}

TEST_F(ManifestLimits, ASetsRecord) {
  std::string many;
  for (int i = 0; i < 3200; ++i) many += ConfigMap(absl::StrCat(std::string(249, 'c'), i));
  EXPECT_THAT(Refusal(many), HasSubstr("split the set"));
}

class ResourceLimits : public E2eTest {
 protected:
  ResourceLimits() : E2eTest({"apiserver", "naming", "amqp", "nodes", "gateway"}) {}

  // As text, since our own YAML reader would refuse to send it.
  void CreateSet(const std::string& name, int depth) {
    Kubectl({"create", "-f", "-"},
            absl::StrFormat(R"({"apiVersion": "lockstep.dev/v1", "kind": "ConfiguredDaemonSet",
                "metadata": {"name": "%s"},
                "spec": {"template": {"spec": {"containers": [{"name": "a", "image": "a"}]}},
                         "values": {"a": %s%s}}})",
                            name, std::string(depth, '['), std::string(depth, ']')))
        .Checked();
  }

  void AwaitReasonOf(const std::string& name, const std::string& reason) {
    Eventually(name + " is " + reason, [&] {
      const std::string path = R"(jsonpath={.status.conditions[?(@.type=="Ready")].reason})";
      return Kubectl({"get", "cds", name, "-o", path}).out == reason;
    });
  }
};

TEST_F(ResourceLimits, ASetThatNestsTooDeeplyStallsAloneAndCanBeDeleted) {
  // Nearly as deep as the API server takes.
  CreateSet("deep", 9990);
  CreateSet("seen-by-the-watch", 1);
  AwaitReasonOf("seen-by-the-watch", "NoNodes");
  sandbox().Restart("gateway");
  CreateSet("seen-after-a-list", 1);
  AwaitReasonOf("seen-after-a-list", "NoNodes");

  AwaitReasonOf("deep", "InvalidSpec");
  EXPECT_THAT(Lockstep({"status", "deep"}).out, HasSubstr("nests deeper than 200 levels"));
  Kubectl({"delete", "cds", "deep", "--wait=false"}).Checked();
  Eventually("it is gone", [&] { return Kubectl({"get", "cds", "deep"}).exit_code != 0; });
}

// Together they pass the limit on one call's output, although the spec is small.
TEST_F(ResourceLimits, LargeConfigsAreRenderedInSmallerBatches) {
  constexpr size_t kNodes = 52;
  for (size_t i = 0; i < kNodes; ++i) {
    Create(
        {{"apiVersion", "v1"}, {"kind", "Node"}, {"metadata", {{"name", absl::StrCat("n", i)}}}});
  }
  // It must see all of them in its first pass.
  sandbox().Restart("gateway");
  Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: agent}}");
  Apply(absl::StrFormat(R"({apiVersion: lockstep.dev/v1, kind: ConfiguredDaemonSet,
      metadata: {name: large},
      spec: {template: {spec: {serviceAccountName: agent, tolerations: [{operator: Exists}],
                               containers: [{name: a, image: a}]}},
             configs: [{name: conf, files: {a: "{%% for i in range(1000) %%}%s{%% endfor %%}"}}]}})",
                        std::string(1000, 'x')));
  Eventually("every node has its pod", [&] { return Names("Pod").size() == kNodes; });
  for (const Json& event : List("Event")) EXPECT_NE(StringAt(event, "reason"), "OutputTooLarge");
}

TEST_F(ResourceLimits, LargeNodesArePlacedInSmallerBatches) {
  // As JSON, each control character takes six bytes, so these nodes do not fit one message.
  constexpr size_t kNodes = 46;
  const Json annotations = {{"notes", std::string(250'000, '\1')}};
  for (size_t i = 0; i < kNodes; ++i) {
    Create({{"apiVersion", "v1"},
            {"kind", "Node"},
            {"metadata", {{"name", absl::StrCat("n", i)}, {"annotations", annotations}}}});
  }
  sandbox().Restart("gateway");
  Apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: agent}}");
  Apply(R"({apiVersion: lockstep.dev/v1, kind: ConfiguredDaemonSet, metadata: {name: plain},
      spec: {template: {spec: {serviceAccountName: agent, tolerations: [{operator: Exists}],
                               containers: [{name: a, image: a}]}}}})");
  Eventually("every node has its pod", [&] { return Names("Pod").size() == kNodes; });
  // Deleting them together would answer with all of them.
  for (size_t i = 0; i < kNodes; ++i) Delete("Node", absl::StrCat("n", i));
}

}  // namespace
}  // namespace lockstep::e2e
