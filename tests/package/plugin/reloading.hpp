#pragma once

#include <dlfcn.h>
#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

/// What a plug-in could leave behind.
struct footprint {
  static footprint now() {
    const auto entries_in = [](const char* folder) {
      return std::distance(std::filesystem::directory_iterator{folder}, {});
    };
    // The kernel lists a thread for a moment after it has been joined.
    for (int tries = 0; tries < 500 && entries_in("/proc/self/task") > 1; ++tries) ::usleep(10'000);
    std::ifstream maps{"/proc/self/maps"};
    long mappings = 0;
    for (std::string line; std::getline(maps, line);) ++mappings;
    return {entries_in("/proc/self/task"), entries_in("/proc/self/fd"), mappings,
            ::mallinfo2().uordblks};
  }

  void print(const char* when) const {
    std::printf("%s: %ld threads, %ld descriptors, %ld mappings, %zu bytes of heap\n", when,
                threads, descriptors, mappings, heap_bytes);
  }

  long threads;
  long descriptors;
  long mappings;
  std::size_t heap_bytes;
};

/// Loads the plug-in, has a `Host` use it, and unloads it, again and again. Says whether that
/// always worked, and left nothing behind.
template <class Host>
bool reload_repeatedly(const char* path, const char* address) {
  const auto repeat = [&](int count) {
    Host host;
    for (int i = 0; i < count; ++i) {
      void* const plugin = ::dlopen(path, RTLD_NOW);
      const char* complaint = nullptr;
      if (plugin == nullptr) {
        complaint = ::dlerror();
      } else if (!host.use(plugin, address)) {
        complaint = "its work gave a wrong result";
      } else if (::dlclose(plugin) != 0 || ::dlopen(path, RTLD_NOW | RTLD_NOLOAD) != nullptr) {
        complaint = "it was not unloaded";
      }
      if (complaint == nullptr) continue;
      std::printf("round %d: %s\n", i, complaint);
      return false;
    }
    return true;
  };
  // Some things stay from their first use on, such as rdma-core's libraries.
  if (!repeat(5)) return false;
  const footprint before = footprint::now();
  constexpr int rounds = 40;
  if (!repeat(rounds)) return false;
  const footprint after = footprint::now();
  before.print("before");
  after.print("after");
  // One allocation that leaked in each round would come to this much.
  constexpr std::size_t smallest_leak = std::size_t{32} * rounds;
  return after.threads == 1 && after.descriptors == before.descriptors &&
         after.mappings == before.mappings && after.heap_bytes < before.heap_bytes + smallest_leak;
}
