"""What people type or edit: option values, snapshot folders and perf's configuration; and sysfs."""

from folder import NO_FILE, Folder, reading
from support import etm, opencsd, sysfs
from support.perfdata import Feature

READING_OPTIONS = {
    "script --itrace={}": ["i10usg8l4,e-o+l s5", "bcrxwpfmtaMqqATZ", "i1i", "i7t"],
    "script -F {}": ["comm,tid,ip,sym,symoff", "+flags,-dso", "hw:ip,brstack", "synth:", "trace:trace"],
    "script --time {}": ["0.000000001,1.5", "10%/2,20%/3", "0%-10%,30%-40%", "1,2 3,"],
    "script -C {}": ["0,2-3"],
    "script --pid {}": ["7,0x10"],
    "script --symbols {}": ["main,0x400010"],
    "script --call-trace --graph-function {}": ["main,f"],
    "report --sort {}": ["comm,pid,dso,symbol,cpu", "symbol_from,dso_to,mispredict"],
    "report --itrace=i1ig -g {}": ["graph,0.5,2,caller,function,count", "fractal,callee", "folded,address", "-h"],
    "report --percent-limit {}": ["1.5"],
    "report -t {}": [";"],
    "latency -n {} main": ["3"],
    "timeline -o - --max-size {}": ["4K"],
}
RAW_OPTIONS = {"--image code@{}": ["0x400000,4"], "--image code@0 --cpuid {}": ["GenuineIntel,6,94,3"]}
RECORDING_OPTIONS = {
    "-e {}": ["cs_etm/@tmc_etf0,cycacc,preset=3,config2=0x1/uk", "cycles:uppp,r1a8,mem:0x1000/8:rw",
              "{cs_etm/aux-action=start-paused/,cpu-clock/aux-action=resume,period=10,name=x/}:u",
              "{cs_etm//,branch-misses/aux-sample-size=4096,freq=99/}"],
    "-e cs_etm//u --filter '{} @program'": ["filter demo::descend #1 / start", "start 0x10/4",
                                            "start * @program, stop start #g"],
    "-e cs_etm//u -m {}": ["16,4M"],
    "-e cs_etm//u --snapshot={}": ["e64K"],
    "-e cycles -j {}": ["any_call,u"],
    "-e cpu-clock -F {}": ["max"],
    "--emulate -e {}": ["intel_pt/cyc,cyc_thresh=2,mtc=0,psb_period=0x3/u", "cs_etm/@etr,retstack/u"],
}
PERF_CONFIG = "# note\n[intel-pt]\n\tmispred-all = on ; why\n"


def add_options(folder: Folder) -> None:
    for command, seeds in READING_OPTIONS.items():
        folder.subject(NO_FILE, reading("-i perf.data", command), seeds)
    folder.write("empty.pt", bytes(8))
    for option, seeds in RAW_OPTIONS.items():
        folder.subject(NO_FILE, reading("--raw-pt empty.pt", f"script {option}"), seeds)
    folder.write("intel.data", folder.record("program", "intel_pt//u", "--per-thread"))
    folder.subject("perfconfig", reading("-i intel.data", "inject --itrace=e -o out"), [PERF_CONFIG])


def add_recording_options(folder: Folder) -> None:
    sysfs.make_sysfs(folder.path / "sys", "cs_etm")
    for option, seeds in RECORDING_OPTIONS.items():
        folder.subject(NO_FILE, [f"plan-recording {option} true"], seeds)
    for file in ["system/cpu/online", "cs_etm/format/preset", "cs_etm/sinks/tmc_etf0"]:
        folder.subject(f"sys/devices/{file}", ["plan-recording -e cs_etm/@tmc_etf0,preset=1/u true"])


def add_snapshot(folder: Folder) -> None:
    snapshot = folder.path / "snapshot"
    snapshot.mkdir()
    opencsd.write_snapshot(folder.path / "absolute.data", snapshot)
    for file in sorted(snapshot.glob("*.ini")):
        folder.subject(f"snapshot/{file.name}", reading("-i snapshot", "script --itrace=be", "script -D")
                       + reading("-i snapshot/trace.bin", "check"))
    folder.suggest(["offset=", "length=", "source_data", "ETE", "ETM3", "PTM", "ETMCR=0\n", "\r\n",
                    "ETMTRACEIDR=1\nETMCR=0\nETMIDR=0\nETMCCER=0\n", "\ufeff", str(2**64 - 1),
                    str(2**63), str(2**32), str(2**31), "1e308", "nan", "inf"])


def fill(folder: Folder) -> None:
    folder.compile("program")
    data = etm.Recording(folder.path, etm.a64(etm.NOP, etm.b_eq(-1)), cpus=1)
    data.features[Feature.SAMPLE_TIME] = data.words([1, 1000])
    data.collect(etm.frames((etm.trace_id(0), etm.start(etm.at(0), 7) + etm.atoms("EEE"))))
    folder.write("absolute.data", data.as_file())
    folder.write("perf.data", folder.relocated(data.as_file(), folder.path / "code"))
    add_options(folder)
    add_recording_options(folder)
    add_snapshot(folder)
