#include <filesystem>
#include <fstream>

#include "absl/strings/match.h"
#include "tests/e2e/harness/fixture.h"

namespace lockstep::e2e {
namespace {

namespace fs = std::filesystem;

// Comment lines and docstrings that only mention an example do not count.
std::string CodeOfTestsAndDemo() {
  std::string code;
  for (const char* folder : {"tests/e2e", "deploy/local"}) {
    for (const fs::path& file : fs::recursive_directory_iterator(folder)) {
      if (file.extension() != ".cc" && file.extension() != ".h" && file.extension() != ".py") {
        continue;
      }
      std::ifstream lines(file);
      for (std::string line; std::getline(lines >> std::ws, line);) {
        if (line.starts_with("//") || line.starts_with('#') || line.starts_with(R"(""")")) continue;
        code += line;
      }
    }
  }
  return code;
}

TEST(Examples, EachIsRunByATestOrTheDemo) {
  const std::string code = CodeOfTestsAndDemo();
  int examples = 0;
  for (const fs::path& file : fs::recursive_directory_iterator("examples")) {
    if (fs::is_directory(file) || file.extension() == ".pyc") continue;
    EXPECT_TRUE(absl::StrContains(code, file.string())) << "nothing runs " << file;
    ++examples;
  }
  EXPECT_GT(examples, 0);
}

class Example : public E2eTest {};

TEST_F(Example, TheUsersDeploymentLogsIn) {
  AddNode("a");
  AddServer();
  Apply(ReadText("examples/user.yaml"));
  Eventually("its pod is ready", [&] { return ReadyPods("app=nova-api").size() == 1; });
  Eventually("it has logged in", [&] { return !start().Logins("login").empty(); });
  EXPECT_EQ(start().Logins("login").front().user, "nova-api");
  EXPECT_THAT(start().Logins("refused"), ::testing::IsEmpty());
}

}  // namespace
}  // namespace lockstep::e2e
