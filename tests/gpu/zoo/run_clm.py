from dataclasses import dataclass

import torch
from transformers import HfArgumentParser, LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments


@dataclass
class DataArguments:
    block_size: int = 2048
    num_samples: int = 512


class Blocks(torch.utils.data.Dataset):
    def __init__(self, count, size, vocab_size):
        self.tokens = torch.randint(vocab_size, (count, size))

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, i):
        return {"input_ids": self.tokens[i], "labels": self.tokens[i]}


def compute_metrics(eval_pred):
    logits, labels = eval_pred
    return {"accuracy": (logits[:, :-1].argmax(-1) == labels[:, 1:]).mean()}


def main():
    data_args, training_args = HfArgumentParser((DataArguments, TrainingArguments)).parse_args_into_dataclasses()
    config = LlamaConfig(
        hidden_size=768, intermediate_size=2048, num_hidden_layers=12, num_attention_heads=12, use_cache=False
    )
    with training_args.device:
        model = LlamaForCausalLM(config)
    blocks = Blocks(data_args.num_samples, data_args.block_size, config.vocab_size)
    trainer = Trainer(model, training_args, train_dataset=blocks, eval_dataset=blocks, compute_metrics=compute_metrics)
    if training_args.do_train:
        trainer.train()
    if training_args.do_eval:
        print(trainer.evaluate())


if __name__ == "__main__":
    main()
