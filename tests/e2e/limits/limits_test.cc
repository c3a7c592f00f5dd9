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
              Refused("INVALID_ARGUMENT", "at most 10,000"));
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
  EXPECT_THAT(Render(Rendering("x", 1, std::string(10 * kMiB, '['))), HasSubstr("deep"));
}

TEST_F(ServiceLimits, BrokerReplies) {
  HttpProxy broker("http://127.0.0.1:0");
  const auto check = [&](const std::string& reply) {
    broker.Intercept([=](const ProxiedRequest&) { return Fault{.status = 200, .body = reply}; });
    return Call(Dial<Identities>("amqp"), &Identities::Stub::CheckBroker, Checking(broker.url()));
  };
  EXPECT_THAT(check(std::string(64 * kMiB + 1, ' ')), HasSubstr("the reply is larger than"));
  EXPECT_THAT(check(std::string(10 * kMiB, '[')), HasSubstr("not as RabbitMQ does"));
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
  request.add_users()->set_username(std::string(57 * kMiB, 'x'));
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
         "lockstep", "apply", "--kubeconfig", kubeconfig(), "-f", "-"},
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
  std::string many;
  for (int i = 0; i < 10'000; ++i) many += ConfigMap(absl::StrCat("c", i));
  EXPECT_THAT(Refusal(many), HasSubstr("at most 10"));
}

}  // namespace
}  // namespace lockstep::e2e
