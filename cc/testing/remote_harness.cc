// The CPU's kernels as a program, for a processor that Python cannot load a library of.
//
//   remote_harness FILE
//
// It prints its instruction sets, and then answers each line of input with an empty line or an
// error. A line holds the backend, the threads, the six Buffers as offsets into FILE
// (0 for null), and the words of a Call.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <iterator>
#include <sstream>

#include "cc/cpu/cpu_kernels.h"
#include "cc/testing/call.h"

int main(int, char** argv) {
  using namespace imgops;
  const int file = open(argv[1], O_RDWR);
  void* const memory =
      mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return 1;
  for (const cpu::Isa isa : cpu::SupportedIsas()) std::cout << NameOf(isa) << ' ';
  std::cout << std::endl;

  for (std::string line, backend; std::getline(std::cin, line); std::cout << std::endl) {
    std::istringstream in(line);
    int threads = 0;
    in >> backend >> threads;
    std::array<void*, sizeof(testing::Buffers) / sizeof(void*)> addresses;
    for (void*& address : addresses) {
      int64_t offset = 0;
      in >> offset;
      address = offset ? static_cast<char*>(memory) + offset : nullptr;
    }
    const Shape words(std::istream_iterator<int64_t>(in), {});
    try {
      testing::VisitCpu(backend, threads, [&](const Kernels& kernels) {
        testing::Decode(words.data(), words.size())
            .Run(kernels, BitCast<testing::Buffers>(addresses));
      });
    } catch (const std::exception& error) {
      std::cout << error.what();
    }
  }
}
