// The rights of examples/openstack/nova-compute.yaml are enough for Nova's messaging, and keep
// nodes apart. nova.py stands in for Nova, with the config that each pod was given.
#include <csignal>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "lib/base/marks.h"
#include "tests/e2e/harness/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::UnorderedElementsAreArray;

// As a pattern, the first would match the second.
const Args kHosts = {"rack1.a", "rack1-a"};

// Tries each operation on a channel of its own, and prints those that the broker allows. A dash
// stands for the default exchange.
constexpr const char* kAttempt = R"(
import amqp, json, sys
login, operations = json.load(sys.stdin)
with amqp.Connection(**login, confirm_publish=True) as connection:
    for operation in operations:
        method, *arguments = ["" if word == "-" else word for word in operation.split()]
        if method == "basic_publish":
            arguments.insert(0, amqp.Message("test"))
        try:
            getattr(connection.channel(), method)(*arguments)
            print(operation)
        except amqp.AccessRefused:
            pass
)";

Args Lines(const std::string& text) { return absl::StrSplit(text, '\n', absl::SkipEmpty()); }

// LOCKSTEP_OSLO_PYTHON names a Python that has the real oslo.messaging.
std::unique_ptr<Child> StartNova(const std::string& config, const Args& hosts = {}) {
  const char* python = std::getenv("LOCKSTEP_OSLO_PYTHON");
  Args command = {python != nullptr ? python : "python", "-B", "tests/e2e/openstack/nova.py",
                  python != nullptr ? "oslo" : "replay",
                  WriteFile(NewFolder() / "nova.conf", config)};
  command.insert(command.end(), hosts.begin(), hosts.end());
  return std::make_unique<Child>(command);
}

class OpenStackTest : public E2eTest {
 protected:
  void SetUp() override {
    E2eTest::SetUp();
    for (const std::string& host : kHosts) AddNode(host, kCompute);
    AddServer();
    Apply(ReadText("examples/openstack/nova-compute.yaml"));
    Eventually("each node has its pod", [&] { return ReadyPods().size() == kHosts.size(); });
    StartComputes();
  }

  void StartComputes() {
    for (const auto& [host, pod] : PodsByNode()) {
      const Json& volume = At(pod, "spec", "volumes").at(0);
      computes_.push_back(
          StartNova(SecretData(StringAt(volume, "secret", "secretName"))["nova.conf"]));
    }
    for (const auto& compute : computes_) {
      Eventually("it serves", [&] { return !compute->Peek().out.empty() || !compute->Running(); });
      ASSERT_EQ(compute->Peek().out, "serving\n") << compute->Peek();
    }
  }

  // Whatever the broker refused is in their output.
  void StopComputes() {
    for (const auto& compute : computes_) compute->Signal(SIGTERM);
    for (const auto& compute : computes_) {
      const Output output = compute->Wait();
      EXPECT_EQ(output.exit_code, 0);
      EXPECT_EQ(output.err, "");
    }
    computes_.clear();
  }

  // As the broker's administrator.
  static std::unique_ptr<Child> StartControlPlane() {
    const Broker rabbit = broker();
    const std::string url =
        absl::StrCat("rabbit://", rabbit.username, ":", rabbit.password, "@", rabbit.address);
    return StartNova(absl::StrFormat("[DEFAULT]\ntransport_url = %s/nova\n"
                                     "[oslo_messaging_notifications]\n"
                                     "transport_url = %s/notifications\n",
                                     url, url),
                     kHosts);
  }

  void ExpectEveryMessageArrives(Child& control_plane) {
    Args expected;
    for (const std::string& host : kHosts) {
      for (const char* what :
           {"calls the conductor", "calls the conductor and replies", "got the fanout",
            "reaches the schedulers", "sends notifications.info", "sends notifications.error",
            "sends versioned_notifications.info", "sends versioned_notifications.error"}) {
        expected.push_back(absl::StrCat(host, " ", what));
      }
    }
    Eventually("the control plane has heard all, or a node has failed", [&] {
      return !control_plane.Running() || std::ranges::any_of(computes_, [](const auto& each) {
        return !each->Peek().err.empty();
      });
    });
    for (const auto& compute : computes_) ASSERT_EQ(compute->Peek().err, "");
    EXPECT_THAT(Lines(control_plane.Wait().Checked()), UnorderedElementsAreArray(expected));
  }

  // Those of `operations` that the broker allows this user.
  Args Allowed(const std::string& username, const Args& operations) {
    for (const Json& user : List("AMQPUser")) {
      if (StringAt(user, "status", "username") != username) continue;
      StringMap secret = SecretData(StringAt(user, "status", "secretName"));
      const Json login = {{"host", broker().address},
                          {"userid", username},
                          {"password", secret["password"]},
                          {"virtual_host", secret["vhost"]}};
      const std::string input = DumpJson(Json::array({login, operations}));
      return Lines(RunCommand({"python", "-c", kAttempt}, {.input = input}).Checked());
    }
    throw Failure("no AMQPUser has published " + username);
  }

 private:
  std::vector<std::unique_ptr<Child>> computes_;
};

TEST_F(OpenStackTest, CallsRepliesFanoutsAndNotificationsWorkThroughARotation) {
  ExpectEveryMessageArrives(*StartControlPlane());
  const std::set<std::string> old_users = broker().Users();
  ASSERT_EQ(old_users.size(), 2 * kHosts.size());

  const std::map<std::string, Json> old_pods = PodsByNode();
  Annotate("ConfiguredDaemonSet", "nova-compute", marks::kRotate, "once");
  Eventually("each node has a new pod", [&] {
    return std::ranges::count_if(ReadyPods(), [&](const Json& pod) {
             return UidOf(pod) != UidOf(old_pods.at(StringAt(pod, "spec", "nodeName")));
           }) == std::ssize(kHosts);
  });
  // These processes are slow to end. Their connections keep their users.
  ExpectEveryMessageArrives(*StartControlPlane());
  EXPECT_THAT(broker().Users(), IsSupersetOf(old_users));

  StopComputes();
  const std::unique_ptr<Child> early = StartControlPlane();
  Eventually("a call waits for the node that is down", [&] {
    // It looks at the message, and puts it back.
    const Json peek = {{"count", 1}, {"ackmode", "ack_requeue_true"}, {"encoding", "auto"}};
    const http::Response found = broker().Call("POST", "queues/nova/compute.rack1.a/get", peek);
    return found.status == 200 && !Json::parse(found.body).empty();
  });
  StartComputes();
  ExpectEveryMessageArrives(*early);

  Eventually("the old users are gone", [&] {
    return std::ranges::none_of(broker().Users(),
                                [&](const auto& user) { return old_users.contains(user); });
  });
  ExpectEveryMessageArrives(*StartControlPlane());
  StopComputes();
  EXPECT_THAT(start().Logins("refused"), IsEmpty());
}

TEST_F(OpenStackTest, ANodeIsRefusedAtAnothersQueue) {
  // This declares every queue, so that none is refused for being absent.
  ExpectEveryMessageArrives(*StartControlPlane());
  StopComputes();

  EXPECT_THAT(Allowed("compute-rack1.a",
                      {"basic_get compute.rack1-a", "queue_purge compute.rack1-a",
                       "queue_delete compute.rack1-a", "basic_get conductor",
                       "queue_bind compute.rack1.a nova compute.rack1-a",
                       "queue_bind compute.rack1.a nova #", "basic_publish nova compute.rack1-a"}),
              IsEmpty());
  EXPECT_THAT(Allowed("notify-rack1.a", {"basic_get notifications.info"}), IsEmpty());

  // What docs/openstack.md says that a stolen credential can still do.
  const Args still_possible = {"basic_get compute.rack1.a",    "basic_get compute",
                               "basic_publish nova conductor", "basic_publish - compute.rack1-a",
                               "queue_delete compute",         "exchange_delete nova"};
  EXPECT_EQ(Allowed("compute-rack1.a", still_possible), still_possible);
  EXPECT_THAT(Allowed("notify-rack1.a", {"queue_delete notifications.info"}),
              Contains("queue_delete notifications.info"));
}

}  // namespace
}  // namespace lockstep::e2e
