package main

import (
	"github.com/deepgraph-go/deepgraph/cmd/deepgraph/internal/agentfile"
	"github.com/deepgraph-go/deepgraph/model"
	"github.com/deepgraph-go/deepgraph/model/anthropic"
	"github.com/deepgraph-go/deepgraph/model/gemini"
	"github.com/deepgraph-go/deepgraph/model/openai"
)

// The SDKs are slow to link, so only this file imports them.
var providers = map[string]agentfile.Provider{
	"openai": func(s agentfile.ModelSettings) (model.Model, error) { return openai.New(openaiConfig(s)) },
	"ollama": func(s agentfile.ModelSettings) (model.Model, error) { return openai.NewOllama(openaiConfig(s)) },
	"anthropic": func(s agentfile.ModelSettings) (model.Model, error) {
		return anthropic.New(anthropic.Config{
			Model: s.Name, BaseURL: s.BaseURL, APIKeyEnv: s.APIKeyEnv, MaxTokens: s.MaxTokens, Temperature: s.Temperature,
			ContextWindow: s.ContextWindow,
		})
	},
	"google_genai": func(s agentfile.ModelSettings) (model.Model, error) {
		return gemini.New(gemini.Config{
			Model: s.Name, BaseURL: s.BaseURL, APIKeyEnv: s.APIKeyEnv, MaxTokens: s.MaxTokens, Temperature: s.Temperature,
			ContextWindow: s.ContextWindow,
		})
	},
}

func openaiConfig(s agentfile.ModelSettings) openai.Config {
	return openai.Config{
		Model: s.Name, BaseURL: s.BaseURL, APIKeyEnv: s.APIKeyEnv, MaxTokens: s.MaxTokens, Temperature: s.Temperature,
		ContextWindow: s.ContextWindow, API: openai.API(s.API),
	}
}
