// What the docs tell other programs to do.
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tests/e2e/deploy/fleet.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;

using ClientsTest = FleetTest;

// The blocks of shell commands in docs/ that contain `text`.
std::vector<std::string> DocumentedCommands(std::string_view text) {
  std::vector<std::string> blocks;
  for (const auto& page : std::filesystem::directory_iterator("docs")) {
    for (std::string_view block : absl::StrSplit(ReadText(page.path()), "```")) {
      if (absl::ConsumePrefix(&block, "sh\n") && absl::StrContains(block, text)) {
        blocks.emplace_back(block);
      }
    }
  }
  return blocks;
}

TEST_F(ClientsTest, EachServiceAnswersTheGrpcurlExamples) {
  Apply(ReadText("examples/sandbox-nodes.yaml"));
  Eventually("the inventory has the nodes", [&] {
    return Grpcurl("nodes", "lockstep.nodes.v1.Inventory/GetNode", {{"name", "node-5"}})
               .exit_code == 0;
  });
  const Broker rabbit = broker();
  const std::vector<std::pair<std::string, std::string>> sandbox_addresses = {
      {"127.0.0.1:7701", sandbox().Address("naming")},
      {"127.0.0.1:7702", sandbox().Address("amqp")},
      {"127.0.0.1:7703", sandbox().Address("nodes")},
      {"http://127.0.0.1:15672", rabbit.management_url},
      {"127.0.0.1:5672", rabbit.address},
      {"change-me", rabbit.password}};
  std::set<std::string> answered;
  for (const std::string& block : DocumentedCommands("grpcurl -plaintext")) {
    const Output run = RunCommand(
        {"bash", "-euo", "pipefail", "-c", absl::StrReplaceAll(block, sandbox_addresses)});
    EXPECT_EQ(run.exit_code, 0) << block << run;
    EXPECT_FALSE(absl::StrContains(run.out, R"("error":)")) << block << run;
    for (const std::string service : {"naming", "amqp", "nodes"}) {
      if (absl::StrContains(block, "lockstep." + service + ".v1.")) answered.insert(service);
    }
  }
  EXPECT_THAT(answered, ElementsAre("amqp", "naming", "nodes"));
}

TEST_F(ClientsTest, PythonClientCallsAllThreeServices) {
  AddNodes(2, kCompute);
  AddNode("storage");
  Eventually("the inventory has the nodes", [&] {
    return Grpcurl("nodes", "lockstep.nodes.v1.Inventory/GetNode", {{"name", "storage"}})
               .exit_code == 0;
  });
  const std::string stubs = NewFolder();
  const std::vector<std::string> generate = DocumentedCommands("grpc_python_plugin");
  ASSERT_EQ(generate.size(), 1);
  RunCommand({"bash", "-euc", generate.front()}, {.env = {{"STUBS", stubs}}}).Checked();

  const Output run =
      RunCommand({".tools/test/bin/python", "examples/python-client/client.py",
                  "--naming=" + sandbox().Address("naming"), "--amqp=" + sandbox().Address("amqp"),
                  "--nodes=" + sandbox().Address("nodes"),
                  "--management-url=" + broker().management_url, "--broker=" + broker().address},
                 {.env = {{"PYTHONPATH", stubs}, {"RABBITMQ_PASSWORD", broker().password}}});
  EXPECT_EQ(run.Checked(), "monitor-node-0: can log in\nmonitor-node-1: can log in\n");
  EXPECT_THAT(broker().Users(), ElementsAre("monitor-node-0", "monitor-node-1"));
}

}  // namespace
}  // namespace lockstep::e2e
