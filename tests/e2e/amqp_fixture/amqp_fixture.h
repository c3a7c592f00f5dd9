// What the suites about broker users share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tests/e2e/harness/fixture.h"
#include "tests/e2e/harness/proxy.h"

namespace lockstep::e2e {

// What an AMQPUser has published.
struct Issued {
  std::string secret;
  std::string username;
  std::string password;
};

// Tests against the sandbox's own broker.
class AmqpTest : public E2eTest {
 protected:
  explicit AmqpTest(std::vector<std::string> more_processes = {});

  // The broker that AddRabbit() points at.
  virtual Broker rabbit() const { return broker(); }
  // These add the AMQPServer "rabbit". `spec` is YAML, and is merged into the usual spec.
  void AddRabbit(std::string_view spec = "{}");
  void AddRabbitBehind(const HttpProxy& proxy, std::string_view spec = "{}");

  // An AMQPUser of "rabbit", unless `spec` says otherwise. None of these waits.
  void ApplyUser(const std::string& name, std::string_view spec = "{}") const;
  static void ApplyUserIn(const Cluster& cluster, const std::string& name, Json spec);
  void ApplySecret(const std::string& name, const StringMap& data) const;
  void Rotate(const std::string& name, const std::string& token) const;

  // Waits until it is Ready, with a Secret other than `replaced`.
  Issued AwaitIssued(const std::string& name, std::string_view replaced = "");
  Json Retiring(const std::string& name) const;
  // Waits until exactly `holders`, as a matcher, keep the retiring user.
  void AwaitHeldBy(const std::string& name, const std::string& username,
                   const ::testing::Matcher<std::vector<std::string>>& holders) const;
  void AwaitUsers(const std::set<std::string>& usernames) const;
  // The Secrets that AMQPUsers own.
  std::vector<std::string> Credentials() const;
  // The messages of the Events with this reason.
  std::vector<std::string> Events(std::string_view reason) const;

  // A pod that mounts the Secret, and is Ready and connected when this returns.
  void RunPod(const std::string& name, const std::string& secret, bool reconnects = false);
  void StopPod(const std::string& name);

  // A py-amqp client that Kubernetes knows nothing of. It ends when the broker cuts it off.
  std::unique_ptr<Child> Connect(const std::string& username, const std::string& password,
                                 const std::string& vhost = "/") const;
  bool CanLogIn(const Issued& issued, const std::string& vhost = "/") const;
  // With all rights on "/".
  void AddForeignUser(const std::string& username, const std::string& password) const;

 private:
  bool has_node_ = false;
};

// Tests that run once for each supported RabbitMQ.
class EachRabbitTest : public AmqpTest, public ::testing::WithParamInterface<const char*> {
 protected:
  using AmqpTest::AmqpTest;
  void SetUp() override;

  std::string process() const;
  Broker rabbit() const override { return sandbox().GetBroker(process()); }
};

// Longer than a retiring user must stay unconnected, with time for the checks around it.
inline constexpr absl::Duration kPastQuietPeriod = absl::Seconds(4);

}  // namespace lockstep::e2e

#define ON_EACH_RABBIT(suite)                                                 \
  INSTANTIATE_TEST_SUITE_P(RabbitMQ, suite, ::testing::Values("4.2", "3.10"), \
                           [](auto& p) { return std::string(p.index == 0 ? "v4_2" : "v3_10"); })
