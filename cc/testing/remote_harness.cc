// The CPU's kernels as a program, for a processor that Python cannot load a library of.
//
//   remote_harness FILE
//
// It prints its instruction sets, and then answers each pair of lines with an empty line or an
// error. The first line holds an op's attributes. The second holds the backend, the threads, the
// address of the output and the words of the inputs. Addresses are offsets into FILE.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <iostream>
#include <iterator>
#include <sstream>

#include "cc/testing/cpu_backend.h"
#include "cc/testing/operation_call.h"

int main(int, char** argv) {
  using namespace imgops;
  const int file = open(argv[1], O_RDWR);
  void* const memory =
      mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) return 1;
  for (const cpu::Isa isa : cpu::SupportedIsas()) std::cout << NameOf(isa) << ' ';
  std::cout << std::endl;

  const uintptr_t base = reinterpret_cast<uintptr_t>(memory);
  for (std::string attributes, line; std::getline(std::getline(std::cin, attributes), line);) {
    std::istringstream in(line);
    std::string backend;
    int64_t threads = 0, output = 0;
    in >> backend >> threads >> output;
    const auto inputs = testing::ReadTensors(Shape(std::istream_iterator<int64_t>(in), {}), base);
    try {
      testing::VisitCpu(backend, threads, [&](const Kernels& kernels) {
        testing::OperationCall(attributes, inputs, kernels, [&](const Shape&, Element) {
          return static_cast<char*>(memory) + output;
        }).Run();
      });
    } catch (const std::exception& error) {
      std::cout << error.what();
    }
    std::cout << std::endl;
  }
}
