#include "support/program.hpp"

#include <doctest/doctest.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

namespace adverb::test {

program::program(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  REQUIRE(::pipe2(ends.data(), O_CLOEXEC) == 0);
  output_ = file_descriptor{ends[0]};
  const file_descriptor theirs{ends[1]};

  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDERR_FILENO);
  const int failure = ::posix_spawnp(&id_, words[0], &actions, nullptr, words.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  REQUIRE_MESSAGE(failure == 0, "can't start ", command[0]);
}

program::~program() {
  if (id_ == 0) return;
  ::kill(id_, SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

std::string program::finish() {
  std::string printed;
  std::array<char, 4096> chunk{};
  for (ssize_t got = 0; (got = ::read(output_.get(), chunk.data(), chunk.size())) != 0;) {
    if (got < 0 && errno != EINTR) break;
    if (got > 0) printed.append(chunk.data(), static_cast<std::size_t>(got));
  }
  int status = -1;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  CHECK_MESSAGE(status == 0, printed);
  return printed;
}

}  // namespace adverb::test
