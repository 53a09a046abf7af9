import getpass
import platform
import re
import shlex

import pytest
from support.reports import TAKEN, cluster_report, everywhere

from gpuwhy.model.findings import Background, Evidence, MemorySeries, Report, Table
from gpuwhy.report import html, markdown
from gpuwhy.report.redaction.redactor import Redactor

# Put together here, so that no scanner takes this file for a leak.
HUB_TOKEN = "hf_" + "aBcD1234" * 4
CLOUD_KEY = "AKIA" + "QWERTY12" * 2
HEX_KEY = "0123abcd" * 5


@pytest.fixture(autouse=True)
def this_machine(monkeypatch):
    monkeypatch.setattr(getpass, "getuser", lambda: "wrenna")
    monkeypatch.setattr(platform, "node", lambda: "quokka.lab.example.edu")
    monkeypatch.setenv("HOME", "/gpfs/vision/wrenna")


def hidden(*lines):
    redactor = Redactor([])
    for line in lines:
        redactor.learn(line)
    return "\n".join(map(redactor.hide, lines))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('File "/home/alice/x/train.py", line 4', 'File "/home/user-1/x/train.py", line 4'),
        ("/home/user/project/train.py", "/home/user-1/project/train.py"),
        ("/home/staff/a/alice/x", "/home/staff/a/user-1/x"),
        ("/Users/al.ice/x /scratch/bob/y", "/Users/user-1/x /scratch/user-2/y"),
        (r"C:\Users\Alice Smith\train.py", r"C:\Users\user-1\train.py"),
        (r"'C:\\Users\\alice\\x'", r"'C:\\Users\\user-1\\x'"),
        ("/gpfs/vision/wrenna/x /data/wrenna_runs", "/home/user-1/x /data/user-1_runs"),
        ('File "/data/mwong/proj/train.py", line 4', 'File "/data/user-1/proj/train.py", line 4'),
        ("/mnt/nfs/projects/al.ice/x /gpfs/bob/y", "/mnt/nfs/projects/user-1/x /gpfs/user-2/y"),
        ("/mnt/nfs/home/alice/x; cd /data2/bob", "/mnt/nfs/home/user-1/x; cd /data2/user-2"),
        ("wandb: Currently logged in as: jane (acme-lab). Use", "wandb: Currently logged in as: user-1 (user-2). Use"),
        ("WANDB_ENTITY=acme python a.py --wandb_entity acme", "WANDB_ENTITY=user-1 python a.py --wandb_entity user-1"),
        ("wandb.init(project='x', entity='acme')", "wandb.init(project='x', entity='user-1')"),
        ("/tmp/torchinductor_alice/ab/c.py", "/tmp/torchinductor_user-1/ab/c.py"),
        ("(base) alice@gpubox:~/x$ python a.py", "(base) user-1@host-1:~/x$ python a.py"),
        ("[alice@login2 x]$ ls", "[user-1@host-1 x]$ ls"),
        ("root@3f2a9c1b7d4e:/app# ls", "root@host-1:/app# ls"),
        ("pid 7 (python, user bob) held it", "pid 7 (python, user user-1) held it"),
        ('"owner": "bob", "host": "tapir"', '"owner": "user-1", "host": "host-1"'),
        ("[0] A100 | 80 / 81920 MB | bob(7012M)", "[0] A100 | 80 / 81920 MB | user-1(7012M)"),
        ("ran on quokka, QUOKKA.lab.example.edu", "ran on host-1, host-1"),
        ("tapir:123:456 [0] NCCL INFO using eth0:10.1.2.3<0>", "host-1:123:456 [0] NCCL INFO using eth0:address-1<0>"),
        ("[tapir:12345] *** Process received signal", "[host-1:12345] *** Process received signal"),
        ("Jan  2 03:04:05 tapir kernel: NVRM: Xid", "Jan  2 03:04:05 host-1 kernel: NVRM: Xid"),
        ("  host      : tapir", "  host      : host-1"),
        ("diagnostic information for host: tapir", "diagnostic information for host: host-1"),
        ("srun: error: tapir: task 1: Killed", "srun: error: host-1: task 1: Killed"),
        ("slurmstepd-n1: error: *** JOB 7 ON n1 CANCELLED", "slurmstepd-host-1: error: *** JOB 7 ON host-1 CANCELLED"),
        ("--ps_hosts=tapir:2222,10.0.0.9:2222", "--ps_hosts=host-1:2222,address-1:2222"),
        ("SLURM_NODELIST=tapir[01-04,7],okapi", "SLURM_NODELIST=host-1,host-2"),
        (
            "MASTER_ADDR=tapir torchrun --rdzv_endpoint tapir:29400",
            "MASTER_ADDR=host-1 torchrun --rdzv_endpoint host-1:29400",
        ),
        ("trying to connect to (tapir, 29500).", "trying to connect to (host-1, 29500)."),
        ("failed to connect to [tapir]:29500 (errno: 111", "failed to connect to [host-1]:29500 (errno: 111"),
        ("rank 3 on node dgx-07 left no log", "rank 3 on node host-1 left no log"),
        ("node tapir cannot reach node okapi", "node host-1 cannot reach node host-2"),
        ("export SBATCH_EXCLUDE=tapir,okapi", "export SBATCH_EXCLUDE=host-1,host-2"),
        ("see mlflow.corp.example.com now", "see host-1 now"),
        ("closed by peer [192.168.1.20]:5000", "closed by peer [address-1]:5000"),
        ("NCCL version 2.20, peer 10.0.0.2", "NCCL version 2.20, peer address-1"),
        ("via fe80::a00:27ff:fe4e:66a1%ib0, 08:00:27:4e:66:a1", "via address-1%ib0, address-2"),
        ("mail alice@example.com.", "mail email-1."),
        (f"using {HUB_TOKEN} and {CLOUD_KEY}", "using token-1 and token-2"),
        (f"wandb login {HEX_KEY}", "wandb login token-1"),
        ("MY_API_KEY=s3cr3t DB_PASSWORD='a b' python a.py", "MY_API_KEY=token-1 DB_PASSWORD='token-2' python a.py"),
        ("vllm serve --api-key hunter2 --port 80", "vllm serve --api-key token-1 --port 80"),
        ('{"password": "hunter2"}', '{"password": "token-1"}'),
        ("Authorization: Bearer abcdefgh12345", "Authorization: Bearer token-1"),
        ("https://bob:hunter2@git.example.com/a", "https://token-1@host-1/a"),
        ("?X-Amz-Signature=abcdef012345&x=1", "?X-Amz-Signature=token-1&x=1"),
        (
            "bob  4811 99.0  1.2 1000 2000 pts/1  Rl+  09:00  1:02 /opt/py/python secret_paper.py --lr 3",
            "user-1  4811 99.0  1.2 1000 2000 pts/1  Rl+  09:00  1:02 python (arguments hidden)",
        ),
        (
            "bob  4811  4800 99 09:00 pts/1  00:01:02 python secret_paper.py",
            "user-1  4811  4800 99 09:00 pts/1  00:01:02 python (arguments hidden)",
        ),
        (
            "|  0  N/A  N/A  4811  C  ...ob/paper/python  70MiB |",
            "|  0  N/A  N/A  4811  C  python              70MiB |",
        ),
        ("pid 7 (python secret_paper.py --lr 3) held it", "pid 7 (python) held it"),
        (f"train.py --wandb_key {HEX_KEY} --lr 3", "train.py --wandb_key token-1 --lr 3"),
        ("train.py --comet_key abc12345x", "train.py --comet_key token-1"),
        ('os.environ["WANDB_API_KEY"] = "hunter2"', 'os.environ["WANDB_API_KEY"] = "token-1"'),
        ('os.getenv("SLACK_TOKEN", "hunter2")', 'os.getenv("SLACK_TOKEN", "token-1")'),
        (r'"{\"password\": \"hunter2\", \"lr\": 3}"', r'"{\"password\": \"token-1\", \"lr\": 3}"'),
        ("{&quot;password&quot;: &quot;hunter2&quot;}", "{&quot;password&quot;: &quot;token-1&quot;}"),
        ("['serve', '--api-key', 'hunter2']", "['serve', '--api-key', 'token-1']"),
        ('{"name": "DB_PASSWORD", "value": "hunter2"}', '{"name": "DB_PASSWORD", "value": "token-1"}'),
        ("│ api_key │ hunter2 │", "│ api_key │ token-1 │"),
        ("  hf_token ........ hunter2", "  hf_token ........ token-1"),
        ("<password>hunter2</password> password=123456", "<password>token-1</password> password=token-2"),
        ("Your password is: hunter", "Your password is: token-1"),
        ("curl -su bob:hunter2 localhost", "curl -su token-1 localhost"),
        ("sshpass -p hunter2 ssh; mysql -u bob -phunter3", "sshpass -p token-1 ssh; mysql -u user-1 -ptoken-2"),
        ("get(url, auth=('bob', 'hunter2'))", "get(url, auth=('user-1', 'token-1'))"),
        ("redis://bob:hun/t@er2@localhost:6379/0", "redis://token-1@localhost:6379/0"),
        ("Uid=bob;Pwd=hunter2;Port=1", "Uid=user-1;Pwd=token-1;Port=1"),
        ("/home/ed/thesis/a.py -I/data/max_muster/x", "/home/user-1/thesis/a.py -I/data/user-2/x"),
        (
            "PASSWORD=Xy7(k2zq PASSWD='$Xy7k2zq' api_key=['otter7']",
            "PASSWORD=token-1 PASSWD='token-2' api_key=['token-3']",
        ),
        (r'{"password": "ab\"cd", "lr": 3}', '{"password": "token-1", "lr": 3}'),
        ("  password: otter staple", "  password: token-1"),
        ("mysql://bob:p/w12@tapir/x?to=bob%40example.com", "mysql://token-1@host-1/x?to=email-1"),
        (r"%2Fhome%2Falice%2Fa \/home\/bob\/b", r"%2Fhome%2Fuser-1%2Fa \/home\/user-2\/b"),
        (
            "/mnt/petrelfs/alice/a.py s3://localhost/users/bob/b",
            "/mnt/petrelfs/user-1/a.py s3://localhost/users/user-2/b",
        ),
        ("uid=7(alice) gid=8(otters) groups=8(otters)", "uid=7(user-1) gid=8(user-2) groups=8(user-2)"),
        ("Using [0]eth0:fe80::a6bf:1ff:fe3c:91d2%eth0<0>", "Using [0]eth0:address-1%eth0<0>"),
        (" 4412 bob 20 0 30g 4g 1g R 100 2.0 1:00.1 python", " 4412 user-1 20 0 30g 4g 1g R 100 2.0 1:00.1 python"),
        ("/scratch/gpfs/alice/x/a.py", "/scratch/gpfs/user-1/x/a.py"),
        ("/gpfs/smithlab/alice/a.py /pscratch/sd/b/bob/b.py", "/gpfs/user-1/user-2/a.py /pscratch/sd/b/user-3/b.py"),
        ("/ocean/projects/cis12345p/alice/a.py", "/ocean/projects/user-1/user-2/a.py"),
        ("/odd/alice/miniconda3/bin /afs/x.ch/user/b/bob/y", "/odd/user-1/miniconda3/bin /afs/user-2/user/b/user-3/y"),
        ("-rw-r--r-- 1 alice users 12 Jan  2 a.py", "-rw-r--r-- 1 user-1 users 12 Jan  2 a.py"),
        ("  4412  gpu  tune  alice  R  1:02:11  1 tapir", "  4412  gpu  tune  user-1  R  1:02:11  1 host-1"),
        ("UserId=alice(5021) BatchHost=tapir", "UserId=user-1(5021) BatchHost=host-1"),
        ("submitted from host <tapir> by user <alice>", "submitted from host <host-1> by user <user-1>"),
        ("The node 'tapir_3672_0' has failed", "The node 'host-1_3672_0' has failed"),
        ("WORLD INFO DICT: {'tapir': [0], 'okapi': [0]}", "WORLD INFO DICT: {'host-1': [0], 'host-2': [0]}"),
        ("events.out.tfevents.1700000000.tapir.12.0", "events.out.tfevents.1700000000.host-1.12.0"),
        ("reached 10.3.5.147 and 34.201.5.9, peer 13.0.3.0", "reached address-1 and address-2, peer address-3"),
        ("POST /hook/aZ3kQ9xW7mB2vL5cR8tY/send", "POST /hook/token-1/send"),
        ("id 5f1c9e02-77ab-4c3d-9e10-b4d2a6c8e0f1", "id token-1"),
        (f"https://localhost/api/{HEX_KEY}/x", "https://localhost/api/token-1/x"),
        ("the line ends in aZ3kQ9xW7m…", "the line ends in token-1…"),
        ("pid 7 (vllm serve secret, user root) held it", "pid 7 (vllm, user root) held it"),
    ],
)
def test_what_is_private_is_hidden(line, expected):
    assert hidden(line) == expected
    assert hidden(expected) == expected  # sharing it again changes nothing


@pytest.mark.parametrize(
    "line",
    [
        "nvidia-curand-cu12==10.3.5.147",
        "nvidia-cublas-cu12       12.4.5.8",
        "loaded cuDNN 8.9.7.29, but the build needs 9.1.0.70",
        "/usr/lib/x86_64-linux-gnu/libcudnn.so.9.1.0.70",
        "Driver Version: 535.104.05, Bus-Id 00000000:3B:00.0, at 12:30:45",
        "MASTER_ADDR=localhost, or 127.0.0.1, 0.0.0.0 or ::1",
        "c10::cuda::CUDACachingAllocator::add",
        "max_new_tokens=512 pad_token=<pad> eos_token='</s>' TOKENIZERS_PARALLELISM=false token=None",
        "a token id is out of range: hf_hub_download, sk-learn",
        "pip install torch --index-url https://download.pytorch.org/whl/cu126",
        "torch.distributed.elastic.agent.server.local_elastic_agent and self.model.net",
        "[trainer.py:1234] Indexing.cu:1289: block: [0,0,0] [rank0]:[E1225 ProcessGroupNCCL.cpp:1515]",
        "Node: 'sequential/conv2d_1/Conv2D' on the host side of node 3",
        "killed due to node failure, on node with 8 GPUs",
        "/data/datasets/cats/1.jpg /mnt/models/llama/x /data/miniconda3/envs/x /data/labels.json /mnt/nfs/data",
        "torch/utils/data/_utils/worker.py ./data/cats/1.jpg /usr/local/cuda/lib64 tensorflow/python/data/ops/x.py",
        "a named entity='person'",
        "13.0.3.0",
        "Invalid token: please log in again; password: authentication failed; expected token: got EOF",
        "host = tensor.cpu().numpy(); password = read_secret(path); PASSWORD=$DB_PASSWORD",
        "/workspace/diffusers/train.py /data/peft/a.py",
        "x" * 40 + " " + "0" * 40,
        "cuda-toolkit 13.0.3.0, cudnn@8.9.7.29-12, TensorRT 10.8.0.43, and 5.15.153.1-microsoft-standard-WSL2",
        "driver 580.65.06, torch 2.4.0a0+f70bd71a48.nv24.06, vllm 0.6.4.dev12+g0123abcd0123abcd",
        "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_11FillFunctorIfEENS_6detail5ArrayIPcLi1EEEEEviT0_T1_",
        "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64_warpgroupsize1x1x1_execute_segment_k_off",
        "Cijk_Alik_Bljk_BBS_BH_MT256x128x64_MI16x16x16x1_SN_1LDSB1_APM1_ISA942 std::rt::lang_start::h5f1c9e0277ab4c3d",
        "GPU-5f1c9e02-77ab-4c3d-9e10-b4d2a6c8e0f1 MIG-5f1c9e02-77ab-4c3d-9e10-b4d2a6c8e0f1",
        f"/models/snapshots/{HEX_KEY}/config.json, commit {HEX_KEY}, revision={HEX_KEY}, sha256:{HEX_KEY}{HEX_KEY}",
        "/tmp/torchinductor_root/ab/cabz3kq7xw7mb2vl5cr4tyq2n6d3hj5s.py",
        "at 0x00007f3a5c1b2000, ip 00007f3a5c1b2000, 18446744073709551615 bytes, lr 3.0662710187932746e-05",
        "Qwen2VLForConditionalGeneration cudaOccupancyMaxActiveBlocksPerMultiprocessor CUBLAS_STATUS_NOT_INITIALIZED",
        "flash_attn-2.7.4.post1+cu12torch2.6cxx11abiFALSE-cp311-cp311-linux_x86_64.whl py3.11_cuda12.1_cudnn8.9.2_0",
        "Meta-Llama-3.1-8B-Instruct-AWQ-INT4 runs/vit_b16_lr1e-03_wd0p05_ep80_bs16_dr0p1",
        "login(token=args.hf_token), f(token=token, api_key=os.environ['K']), hub_token=<HUB_TOKEN>, PWD=/opt/app",
        "forward pass: 12ms, time_per_token: 31.5, --input_key text, KeyError: 'key', password is required",
        "pass@10: 0.68, mAP@0.5:0.95, attn = (q@k.transpose(-2, -1)), x[1::2], preds_host = logits",
        "User: What is a tensor? (User provided step: 5)",
        "/home/linuxbrew/lib/a.so /scratch/datasets/cats/1.jpg /workspace/Megatron-LM/a.py /model/layers/data/x",
        "the root cause, which needs root",
        "pid 7 (python3), not part of this job, and pid 8 (rank 3)",
    ],
)
def test_look_alikes_are_kept(line):
    assert hidden(line) == line


def test_a_name_learnt_late_is_hidden_everywhere_and_always_alike():
    page = hidden("tapir and okapi differ; see logs/okapi_0.out", "  host : okapi", "tapir:1:2 [0] NCCL INFO")
    assert page == "host-1 and host-2 differ; see logs/host-2_0.out\n  host : host-2\nhost-1:1:2 [0] NCCL INFO"


@pytest.mark.parametrize(
    "told",
    ["- name: DB_PASSWORD\n  value: okapi", "+ whoami\nokapi", "$ hostname\nokapi", "mail okapi@example.com"],
)
def test_a_name_may_be_told_over_two_lines_or_as_part_of_another(told):
    redactor = Redactor([])
    redactor.learn(told)
    assert re.fullmatch(r"it was \w+-1", redactor.hide("it was okapi"))


def test_a_numbered_host_gives_away_its_series():
    page = hidden("host: gpu017", "gpu018 and gpu1, rank018, then gpu017")
    assert page == "host: host-1\nhost-2 and gpu1, rank018, then host-1"


@pytest.mark.parametrize("folder", ["/workspace", "/data"])
def test_a_folder_that_is_named_like_a_package_garbles_no_fix(folder):
    page = hidden(f"{folder}/okapi/train.py", "No module named 'okapi'", "pip install okapi")
    assert page == f"{folder}/user-1/train.py\nNo module named 'okapi'\npip install okapi"


def test_a_user_is_found_at_the_start_of_a_longer_name():
    assert hidden("/home/alice", "alice2 aliceRun malice alicent") == "/home/user-1\nuser-2 user-1Run malice alicent"


@pytest.mark.parametrize("words", [["a.py", "--secret", "it's-otter"], ["sh", "-c", "a.py --password 'otter7' --lr 1"]])
def test_a_quoted_command_stays_a_command(words):
    shown = shlex.split(hidden(shlex.join(words)))
    assert len(shown) == 3
    assert "token-1" in shown[2]
    assert "otter" not in shown[2]


def test_a_secret_in_the_environment_is_hidden_with_no_name_beside_it(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "otter77")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "otter88")
    assert hidden("connecting with otter77 and otter88") == "connecting with token-1 and otter88"


def test_a_name_is_found_after_an_escape_and_after_a_backslash():
    assert hidden("/home/nadia", r"D:\nadia a\nnadia %2Fnadia") == "/home/user-1\n" + r"D:\user-1 a\nuser-1 %2Fuser-1"


@pytest.mark.parametrize("folder", ["/srv/exp1", "/experiments"])
def test_the_current_folder_is_no_password(folder, monkeypatch):
    monkeypatch.setenv("PWD", folder)
    line = f"PWD={folder} python {folder}/train.py"
    assert hidden(line) == line
    assert hidden("MYSQL_PWD=/otter7 PWD=otter8") == "MYSQL_PWD=token-1 PWD=token-2"


def test_a_site_does_not_hide_the_package_that_shares_its_name():
    assert hidden("https://recbole.example.com/a", "import recbole") == "https://host-1/a\nimport recbole"


def test_one_name_is_not_found_inside_another():
    assert hidden("host: n1", "n10 and conn1") == "host: host-1\nn10 and conn1"


def test_a_user_with_an_ordinary_word_for_a_name_garbles_no_sentence():
    assert hidden("/home/will/a.py", "it will fail") == "/home/user-1/a.py\nit will fail"


def test_a_name_that_a_page_already_uses_is_not_given_again():
    assert hidden("host: host-1", "host: tapir") == "host: host-1\nhost: host-2"


@pytest.mark.parametrize("renderer", [markdown, html])
class TestPages:
    def test_every_field_is_redacted_unless_asked_not_to_be(self, renderer):
        report = everywhere(f"/home/alice/a {HUB_TOKEN} 10.9.8.7 quokka")
        sweep = [("/home/alice/a.log", report)]
        for private in "alice", HUB_TOKEN, "10.9.8.7", "quokka":
            assert private not in renderer.render(report) + renderer.render_each(sweep)
            assert private in renderer.render(report, redact=False)
            assert private in renderer.render_each(sweep, redact=False)

    def test_the_log_around_the_evidence_is_redacted_and_teaches_names(self, renderer, tmp_path):
        log = tmp_path / "a.log"
        log.write_text(f"tapir:1:2 [0] NCCL INFO\nHF_TOKEN={HUB_TOKEN}\nRuntimeError: lost tapir\n")
        page = renderer.render(
            Report(True, background=Background(error=Evidence(str(log), 3, "RuntimeError: lost tapir")))
        )
        assert "HF_TOKEN=token-1" in page
        assert "lost host-1" in page
        assert "tapir" not in page

    @pytest.mark.slow
    def test_a_token_is_hidden_before_its_line_is_cut(self, renderer):
        for length in range(560, 600, 5):
            assert "hf_a" not in renderer.render(everywhere("x" * length + f" {HUB_TOKEN} " + "y" * 2000))

    def test_a_host_has_one_name_in_the_verdict_and_among_the_ranks(self, renderer):
        page = renderer.render(cluster_report(ranks=32, first=13))
        assert "dgx" not in page
        assert "failed first: rank 13, on host-2" in page
        assert re.search(r"host(</span>)? host-2", page)

    def test_an_outsider_keeps_only_the_name_of_its_program(self, renderer):
        command = "/opt/env/bin/python secret_paper.py --lr 3"
        outsider = MemorySeries(0, 9, 7, command, "outside", ((0, 5),), owner="bob")
        report = TAKEN._replace(background=TAKEN.background._replace(memory=(outsider,), notes=(f"bob ran {command}",)))
        page = renderer.render(report)
        assert "user-1 ran python" in page
        assert "secret_paper" not in page
        assert "python train.py --config" in page  # the job's own command is the point of the report

    def test_a_leftover_run_of_the_same_script_does_not_shorten_the_jobs_own_commands(self, renderer):
        leftover = MemorySeries(0, 9, 7, "python train.py", "outside", ((0, 5),))
        page = renderer.render(TAKEN._replace(background=TAKEN.background._replace(memory=(leftover,))))
        assert page.count("python train.py --config") == page.count("train.py --config") == 2

    def test_a_variables_value_is_read_with_its_name(self, renderer):
        cluster = '{"cluster": {"ps": ["okapi:2222"]}}'
        variables = ("MASTER_ADDR", "tapir"), ("TF_CONFIG", cluster), ("MY_TOKEN", "hunter2"), ("NCCL_DEBUG", "INFO")
        page = renderer.render(Report(False, background=Background(environment=variables)))
        assert not re.search("tapir|okapi|hunter2|NCCL_DEBUG=", page)
        assert "INFO" in page

    def test_a_table_is_read_with_its_labels(self, renderer):
        nodes = Table("Nodes", ("node", "differs"), (("tapir", "okapi answers, tapir does not"), ("okapi", "")))
        background = Background(environment=(("nvidia-curand-cu12", "10.3.5.147"),), tables=(nodes,))
        page = renderer.render(Report(False, background=background))
        assert "host-2 answers, host-1 does not" in page
        assert "10.3.5.147" in page
