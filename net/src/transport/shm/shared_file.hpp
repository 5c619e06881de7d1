#pragma once

#include <adverb/runtime/file_descriptor.hpp>
#include <adverb/runtime/result.hpp>

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <span>

// Memory that two processes share. The peer can change any of it at any time.

namespace adverb::detail::shm {

struct unmap_shared {
  template <class Layout>
  void operator()(Layout* shared) const noexcept {
    ::munmap(shared, sizeof(Layout));
  }
};

template <class Layout>
using shared_mapping = std::unique_ptr<Layout, unmap_shared>;

/// A file with no name, so a crash leaves nothing behind, whose size is sealed.
result<file_descriptor> create_shared_file(const char* label, std::size_t bytes);
/// Refuses a file that could shrink, which would turn a load from it into SIGBUS.
result<void*> map_shared_file(const file_descriptor& file, std::size_t bytes);

template <class Layout>
result<shared_mapping<Layout>> map_shared(const file_descriptor& file) {
  const result<void*> start = map_shared_file(file, sizeof(Layout));
  if (!start) return start.error();
  return shared_mapping<Layout>{static_cast<Layout*>(*start)};
}

void unshare_pages(void* start, std::size_t bytes) noexcept;
/// For a child of `fork`: puts zeros of its own in the place of the mapping, if there is one.
template <class Layout>
void unshare(const shared_mapping<Layout>& mapping) noexcept {
  if (mapping) unshare_pages(mapping.get(), sizeof(Layout));
}

/// Frees the pages that lie within `unused`, in both processes. They read as zeros afterwards.
void free_pages(std::span<std::byte> unused) noexcept;

}  // namespace adverb::detail::shm
