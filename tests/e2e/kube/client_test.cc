// lib/kube against the real API server, through a proxy that injects faults.

#include <atomic>
#include <latch>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/parallel.h"
#include "lib/kube/cache.h"
#include "lib/kube/error.h"
#include "lib/kube/kubeconfig.h"
#include "lib/kube/lease.h"
#include "tests/e2e/harness/fixture.h"
#include "tests/e2e/harness/proxy.h"
#include "tests/support/manual_clock.h"
#include "tests/support/status.h"

namespace lockstep::e2e {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr const char* kGone = R"({"kind":"Status","code":410,"reason":"Expired"})";

bool IsWatch(const ProxiedRequest& request) {
  return absl::StrContains(request.path, "watch=true");
}

class Kube : public E2eTest {
 protected:
  Kube() : E2eTest({"apiserver"}) {}
  void SetUp() override {
    E2eTest::SetUp();
    // NOLINTNEXTLINE(modernize-make-unique): a proxy cannot be moved.
    proxy.reset(new HttpProxy(HttpProxy::ToApiServer(kubeconfig())));
  }

  kube::Connection Connect() {
    return kube::LoadConnection({.kubeconfig = proxy->WriteKubeconfig()}).value();
  }
  Json Manifest(const std::string& name) {
    return {{"apiVersion", "v1"},
            {"kind", "Secret"},
            {"metadata", {{"namespace", ns()}, {"name", name}}}};
  }
  // The next request that `matches` gets `fault`.
  void Once(const std::function<bool(const ProxiedRequest&)>& matches, const Fault& fault) {
    proxy->Intercept(
        [=, used = std::make_shared<std::atomic<bool>>()](const ProxiedRequest& request) {
          return matches(request) && !used->exchange(true) ? fault : Fault{};
        });
  }
  void Once(const Fault& fault) {
    Once([](const ProxiedRequest&) { return true; }, fault);
  }

  // A reflector of this namespace's Secrets, to be stepped by hand.
  kube::Reflector MakeReflector() {
    return {
        kube::Client(Connect()),
        kube::kSecrets,
        ns(),
        {.store = &store,
         .parse = [](const Json& item) { return std::make_shared<const kube::Object>(item); },
         .changed =
             [this](const kube::Changes& changes) {
               for (const auto& [before, after] : changes) {
                 seen.push_back(after == nullptr ? "-" + before->key.name : "+" + after->key.name);
               }
             },
         .listed = [] {}},
        {.watch_timeout = absl::Seconds(1), .silence_grace = absl::Seconds(20), .page_size = 2}};
  }
  std::string LastPath() { return proxy->Requests().back().path; }

  std::unique_ptr<HttpProxy> proxy;
  kube::Store store;
  std::vector<std::string> seen;
};

TEST_F(Kube, EachFormOf410CausesAFreshListAndCachesNoError) {
  for (const char* name : {"a", "b", "c"}) Create(Manifest(name));
  kube::Reflector reflector = MakeReflector();
  Once([](const ProxiedRequest& r) { return absl::StrContains(r.path, "continue="); },
       {.status = 410, .body = kGone});
  EXPECT_THAT(reflector.Step({}), HasReason(kube::kExpired));
  EXPECT_THAT(store.All(), IsEmpty()) << "a partial list must not reach the cache";

  for (const Fault& fault :
       {Fault{.status = 410, .body = kGone},
        Fault{.status = 200, .body = absl::StrCat(R"({"type":"ERROR","object":)", kGone, "}\n")}}) {
    ASSERT_OK(reflector.Step({}));
    EXPECT_THAT(LastPath(), HasSubstr("continue="));
    Once(IsWatch, fault);
    EXPECT_THAT(reflector.Step({}), HasReason(kube::kExpired));
  }
  ASSERT_OK(reflector.Step({}));
  EXPECT_THAT(seen, ElementsAre("+a", "+b", "+c"));
}

TEST_F(Kube, AWatchResumesWithoutListingAndACutOffEventAdvancesNothing) {
  kube::Reflector reflector = MakeReflector();
  ASSERT_OK(reflector.Step({}));
  Create(Manifest("a"));
  Once(IsWatch,
       {.status = 200,
        .body = R"({"type":"ADDED","object":{"metadata":{"resourceVersion":"99999999"}}})"});
  reflector.Step({}).IgnoreError();
  Once(IsWatch, {.status = 429});
  EXPECT_FALSE(reflector.Step({}).ok());
  Eventually("the event arrives", [&] { return reflector.Step({}).ok() && !seen.empty(); });
  EXPECT_THAT(seen, ElementsAre("+a"));
  EXPECT_EQ(std::ranges::count_if(proxy->Requests(), std::not_fn(IsWatch)), 1);
}

TEST_F(Kube, ARelistReportsADeletionThatTheWatchMissed) {
  Create(Manifest("a"));
  kube::Reflector reflector = MakeReflector();
  ASSERT_OK(reflector.Step({}));
  Delete("Secret", "a");
  Once(IsWatch, {.status = 410, .body = kGone});
  EXPECT_FALSE(reflector.Step({}).ok());
  ASSERT_OK(reflector.Step({}));
  EXPECT_THAT(seen, ElementsAre("+a", "-a"));
}

TEST_F(Kube, AStalledWatchIsGivenUpAndTheEditArrives) {
  Once(IsWatch, {.delay = absl::InfiniteDuration()});
  kube::Cache<kube::Object> cache(kube::Client(Connect()), kube::kSecrets);
  cache.Start({ns()}, {.watch_timeout = absl::Seconds(1), .silence_grace = absl::Seconds(1)});
  ASSERT_TRUE(cache.AwaitSync({}));
  Create(Manifest("a"));
  Eventually("the cache has it", [&] { return cache.Get({ns(), "a"}) != nullptr; });
  EXPECT_GE(std::ranges::count_if(proxy->Requests(), IsWatch), 2);
}

TEST_F(Kube, ACacheShowsItsOwnWritesWithoutAnyWatch) {
  proxy->Intercept([](const ProxiedRequest& r) {
    return IsWatch(r) ? Fault{.delay = absl::InfiniteDuration()} : Fault{};
  });
  kube::Cache<kube::Object> cache(kube::Client(Connect()), kube::kSecrets);
  cache.Start({ns()});
  ASSERT_TRUE(cache.AwaitSync({}));
  Json manifest = Manifest("a");
  manifest["metadata"]["finalizers"] = Json::array({"example.com/hold"});
  ASSERT_OK_AND_ASSIGN(const auto created, cache.Create(manifest));
  ASSERT_OK(cache.Delete(*created));
  EXPECT_TRUE(cache.Get(created->key)->deleting);
  ASSERT_OK(cache.Patch(created->key, {{"metadata", {{"finalizers", nullptr}}}}));
  EXPECT_EQ(cache.Get(created->key), nullptr);
}

TEST_F(Kube, RetriesWhatTheServerDidNotActOnButNoWriteWhoseReplyWasLost) {
  const kube::Client client(Connect());
  Once({.status = 429, .headers = {"Retry-After: 1"}});
  EXPECT_OK(client.Create(kube::kSecrets, Manifest("a")));
  Once({.drop_reply = true});
  EXPECT_OK(client.Get(kube::kSecrets, {ns(), "a"}));

  const size_t writes = proxy->Writes().size();
  Once({.drop_reply = true});
  EXPECT_THAT(client.Create(kube::kSecrets, Manifest("b")),
              StatusIs(absl::StatusCode::kUnavailable));
  EXPECT_THAT(proxy->Writes(), SizeIs(writes + 1));
}

TEST_F(Kube, OnlyTheServersOwnWordIsAbsence) {
  const kube::Client client(Connect());
  EXPECT_THAT(client.Find(kube::kSecrets, {ns(), "a"}), IsOkAndHolds(Json()));
  EXPECT_THAT(client.Find({"v1", "Secret", "secrts"}, {ns(), "a"}),
              HasReason(kube::kUnknownResource));
  for (const Fault& fault : {Fault{.status = 404, .body = "<html>"},
                             Fault{.status = 302, .headers = {"Location: " + proxy->url()}}}) {
    Once(fault);
    EXPECT_FALSE(client.Find(kube::kSecrets, {ns(), "a"}).ok());
  }
  Once({.status = 200, .body = "{}"});
  EXPECT_FALSE(client.List(kube::kSecrets, {}).ok());
}

TEST_F(Kube, ADeletionSparesAnObjectThatTookTheName) {
  const std::string first = UidOf(Create(Manifest("a")));
  Delete("Secret", "a");
  const kube::Client client(Connect());
  EXPECT_OK(client.Delete(kube::kSecrets, {ns(), "a"}, {.uid = first}));
  Create(Manifest("a"));
  EXPECT_OK(client.Delete(kube::kSecrets, {ns(), "a"}, {.uid = first}));
  EXPECT_TRUE(Exists("Secret", "a"));
}

TEST_F(Kube, ATokenSwappedThroughASymlinkIsReadAfterA401) {
  const std::filesystem::path folder = NewFolder();
  const auto point_at = [&](const char* file, const std::string& token) {
    std::filesystem::create_symlink(WriteFile(folder / file, token), folder / "next");
    std::filesystem::rename(folder / "next", folder / "token");
  };
  Json config = Parse(ReadText(kubeconfig())).at(0);
  const Json admin = std::exchange(config["users"][0]["user"], {{"tokenFile", "token"}});
  point_at("old", "expired");
  const kube::Client client(
      kube::LoadConnection({.kubeconfig = WriteFile(folder / "config", DumpJson(config))}).value());
  EXPECT_THAT(client.List(kube::kSecrets, {}), StatusIs(absl::StatusCode::kUnauthenticated));
  point_at("new", StringAt(admin, "token"));
  EXPECT_OK(client.List(kube::kSecrets, {}));
}

class Election : public Kube {
 protected:
  std::unique_ptr<kube::Elector> Candidate(const std::string& identity) {
    return kube::Elector::Make(Connect(),
                               {.lease = {ns(), "lease"}, .identity = identity, .clock = &clock})
        .value();
  }
  ManualClock clock;
};

TEST_F(Election, ARivalWaitsAWholeLeaseFromWhenItSawTheRecordChange) {
  const auto first = Candidate("first");
  const auto second = Candidate("second");
  EXPECT_THAT(first->TryToLead(), IsOkAndHolds(true));
  // However old the record is by its own timestamps.
  Patch("Lease", "lease", "spec: {renewTime: '2001-01-01T00:00:00.000000Z'}");
  EXPECT_THAT(second->TryToLead(), IsOkAndHolds(false));
  clock.Advance(absl::Seconds(10));
  EXPECT_FALSE(first->Leading());
  clock.Advance(absl::Milliseconds(4999));
  EXPECT_THAT(second->TryToLead(), IsOkAndHolds(false));
  clock.Advance(absl::Milliseconds(1));
  EXPECT_THAT(second->TryToLead(), IsOkAndHolds(true));
  EXPECT_THAT(first->TryToLead(), IsOkAndHolds(false));
  EXPECT_EQ(Get("Lease", "lease")["spec"]["leaseTransitions"], 1);
}

TEST_F(Election, RenewalKeepsTheAcquireTimeAndReleaseHandsOverAtOnce) {
  const auto first = Candidate("first");
  ASSERT_THAT(first->TryToLead(), IsOkAndHolds(true));
  const Json taken = Get("Lease", "lease")["spec"];
  ASSERT_THAT(first->TryToLead(), IsOkAndHolds(true));
  const Json renewed = Get("Lease", "lease")["spec"];
  EXPECT_EQ(renewed["acquireTime"], taken["acquireTime"]);
  EXPECT_NE(renewed["renewTime"], taken["renewTime"]);
  ASSERT_OK(first->Release());
  EXPECT_FALSE(first->Leading());
  EXPECT_THAT(Candidate("second")->TryToLead(), IsOkAndHolds(true));
}

TEST_F(Election, DeletingTheLeaseMakesNoSecondLeader) {
  const auto first = Candidate("first");
  const auto second = Candidate("second");
  ASSERT_THAT(first->TryToLead(), IsOkAndHolds(true));
  ASSERT_THAT(second->TryToLead(), IsOkAndHolds(false));
  Delete("Lease", "lease");
  EXPECT_THAT(second->TryToLead(), IsOkAndHolds(false));
  EXPECT_THAT(first->TryToLead(), IsOkAndHolds(true));
}

TEST_F(Election, InconsistentDurationsAreRefused) {
  EXPECT_FALSE(
      kube::Elector::Make(Connect(), {.identity = "a", .duration = absl::Seconds(10)}).ok());
  EXPECT_FALSE(kube::Elector::Make(Connect(), {.identity = "a", .retry = absl::Seconds(9)}).ok());
}

TEST_F(Kube, ARefusalAboutASecretNamesTheImpersonatedAccount) {
  const kube::Client nobody = kube::Client(Connect()).As("nobody");
  EXPECT_THAT(nobody.Get(kube::kSecrets, {ns(), "a"}).status().message(), HasSubstr("as nobody"));
}

TEST_F(Kube, TheConnectionsOfABurstCloseOnceTheyAreIdle) {
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  std::latch all_arrived(8);
  proxy->Intercept([&](const ProxiedRequest& request) {
    if (request.path == "/burst") all_arrived.arrive_and_wait();
    return Fault{.status = 200};
  });
  ManualClock clock;
  http::Client client(clock);
  ASSERT_OK(client.Send({}, {.url = proxy->url()}).status());
  const auto with_one = descriptors();
  ParallelFor(8, 8,
              [&](size_t) { EXPECT_TRUE(client.Send({}, {.url = proxy->url() + "/burst"}).ok()); });
  const auto after_the_burst = descriptors();
  EXPECT_GE(after_the_burst, with_one + 7);

  clock.Advance(http::Client::kIdleFor + absl::Seconds(1));
  ASSERT_OK(client.Send({}, {.url = proxy->url()}).status());
  EXPECT_LE(descriptors(), after_the_burst - 7);
}

}  // namespace
}  // namespace lockstep::e2e
