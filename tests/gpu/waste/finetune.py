from dataclasses import dataclass

import torch
from corpus import document, tokenize
from transformers import HfArgumentParser, LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments


@dataclass
class ModelArguments:
    hidden_size: int = 256
    num_layers: int = 2
    block_size: int = 256
    torch_dtype: str = "float32"
    raw_text: bool = False


class Articles(torch.utils.data.Dataset):
    def __init__(self, block_size, raw_text):
        self.block_size = block_size
        self.texts = [document(3000) for _ in range(64)]
        self.ids = None if raw_text else torch.randint(8000, (4096, block_size))

    def __len__(self):
        return 1_000_000

    def __getitem__(self, i):
        if self.ids is not None:
            return {"input_ids": self.ids[i % 4096], "labels": self.ids[i % 4096]}
        ids = torch.tensor(tokenize(self.texts[i % 64])[: self.block_size])
        return {"input_ids": ids, "labels": ids}


def main():
    args, training_args = HfArgumentParser((ModelArguments, TrainingArguments)).parse_args_into_dataclasses()
    config = LlamaConfig(
        vocab_size=8000,
        hidden_size=args.hidden_size,
        intermediate_size=3 * args.hidden_size,
        num_hidden_layers=args.num_layers,
        num_attention_heads=args.hidden_size // 64,
        use_cache=False,
    )
    with training_args.device:
        model = LlamaForCausalLM(config).to(getattr(torch, args.torch_dtype))
    trainer = Trainer(model, training_args, train_dataset=Articles(args.block_size, args.raw_text))
    trainer.train()


if __name__ == "__main__":
    main()
